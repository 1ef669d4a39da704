#include <fmt/printf.h>

#include "doppio/formats/checkpoint.h"
#include "doppio/formats/db/reader.h"
#include "doppio/formats/regex.h"
#include "doppio/op/registry.h"
#include "doppio/ops/input/location.h"

namespace doppio::ops {
namespace {

std::string_view without_prefix(std::string_view name, std::string_view prefix) {
  const size_t found = name.find(prefix);
  return found == std::string_view::npos ? name : name.substr(found + prefix.size());
}

struct Saving {
  DatabaseLocation location;
  std::string database;
  std::vector<formats::SavedBlob> layout;

  void describe_saving(Schema& s) {
    std::string prefix;
    std::string options;
    std::vector<std::string> names;
    int64_t chunk_size = -1;
    s.effect().input("blobs").repeated().object();
    s.attribute("db", database, "its path").required();
    location.describe(s);
    s.attribute("strip_prefix", prefix, "leave out each name up to the end of this text");
    s.attribute("blob_name_overrides", names, "the names to store, instead of the inputs'");
    s.attribute("chunk_size", chunk_size, "the elements of a record; -1 for a million, and 0 for as many as fit")
        .at_least(-1);
    s.attribute("options", options, "a serialized SerializationOptions: the chunk size and float format by name");
    require(names.empty() || (prefix.empty() && names.size() == s.input_count()),
            "blob_name_overrides needs a name for each input, and no strip_prefix");
    for (size_t i = 0; i < s.input_count(); ++i) {
      layout.push_back({names.empty() ? std::string(without_prefix(s.input_name(i), prefix)) : names[i]});
      if (chunk_size >= 0) layout.back().chunk_size = chunk_size;
    }
    formats::apply_options(options, layout);
  }

  void save(Context& ctx, const std::string& name) const {
    std::vector<formats::SavedBlob> blobs = layout;
    for (size_t i = 0; i < blobs.size(); ++i) blobs[i].blob = ctx.input_blob(i);
    const std::filesystem::path path = location.path(ctx, name);
    try {
      ctx.wait([&] { formats::write_checkpoint(*formats::create_database(path, location.kind), blobs); });
    } catch (const std::exception&) {
      rethrow_at(name);
    }
  }
};

struct Save : Saving {
  static constexpr auto doc =
      "Writes blobs to a new database, which replaces an old one only when it is whole and on the disk.";

  void describe(Schema& s) { describe_saving(s); }
  void run(Context& ctx) const { save(ctx, database); }
};

struct Checkpoint : Saving {
  static constexpr auto doc =
      "Save, whenever the first blob, the iteration, is a multiple of `every`. It takes the place of a %d in `db`.";
  int64_t every = 1;

  void describe(Schema& s) {
    static const std::regex kPattern("%(0?[0-9]{0,2}l{0,2}[diu])");
    describe_saving(s);
    s.attribute("every", every, "the interval").at_least(1);
    std::string rest = std::regex_replace(database, std::regex("%%"), "");
    rest = std::regex_replace(rest, kPattern, "", std::regex_constants::format_first_only);
    require(!rest.contains('%'), "db may hold one %d, such as %05d, and otherwise only %%");
  }
  void run(Context& ctx) const {
    const Tensor& counter = ctx.input_blob(0).stored_tensor();
    require(counter.count() == 1 && DTypeSet(Indices{}).contains(counter.dtype()),
            "the iteration must be one integer, got {}", counter);
    const int64_t iteration = counter.to_vector<int64_t>()[0];
    if (iteration % every == 0) save(ctx, fmt::sprintf(database, iteration));
  }
};

struct Load {
  static constexpr auto doc =
      "Reads blobs from databases, or from readers' databases. If it fails, it changes no blob.";
  DatabaseLocation location;
  std::vector<std::string> databases;
  std::string added_prefix;
  std::string stripped_prefix;
  bool all = false;
  bool keep_device = false;
  bool incomplete = false;
  size_t readers = 0;
  std::vector<std::string> names;
  Workspace* workspace = nullptr;

  void describe(Schema& s) {
    s.effect().not_inferable().input("readers").optional().repeated().object();
    s.output("blobs").optional().repeated().object();
    readers = s.input_count();
    if (readers == 0) {
      std::string database;
      s.attribute("db", database, "its path").attribute("dbs", databases, "the paths of several");
      location.describe(s);
      if (databases.empty()) databases = {database};
    }
    s.attribute("load_all", all, "put every stored blob into the workspace");
    s.attribute("keep_device", keep_device,
                "put each tensor where it was saved from, and not on the operator's device");
    s.attribute("allow_incomplete", incomplete, "leave alone the outputs that are not stored");
    s.attribute("source_blob_names", names, "the names to look for, instead of the outputs'");
    s.attribute("strip_prefix", stripped_prefix, "leave out each stored name up to the end of this text");
    s.attribute("add_prefix", added_prefix, "then put this before it");
    if (s.documenting()) return;
    require(names.empty() || !all, "give load_all or source_blob_names, not both");
    if (names.empty()) names = s.output_names();
    require(all || (!names.empty() && !names[0].empty()), "it needs named outputs, source_blob_names or load_all");
    s.repeated(names.size());
  }
  void prepare(const Scope& scope) { workspace = &scope.workspace; }

  std::map<std::string, Blob> read(Context& ctx) const {
    const std::set<std::string_view> wanted(names.begin(), names.end());
    const auto rename = [&](std::string_view stored) {
      std::string name = added_prefix + std::string(without_prefix(stored, stripped_prefix));
      return all || wanted.contains(name) ? std::optional(std::move(name)) : std::nullopt;
    };
    const formats::LoadOptions options{keep_device ? std::nullopt : std::optional(ctx.target().device), &ctx.files()};
    std::map<std::string, Blob> blobs;
    for (size_t i = 0; i < readers + databases.size(); ++i) {
      const auto reader = readers > 0 ? ctx.input_blob(i).share<formats::Reader>() : nullptr;
      require(!reader || reader->database() != nullptr, "the reader has no database");
      const std::filesystem::path path = reader ? "" : location.path(ctx, databases[i]);
      try {
        const auto opened = reader ? nullptr : formats::open_database(path, location.kind);
        std::map<std::string, Blob> more;
        ctx.wait([&] { more = formats::read_checkpoint(reader ? *reader->database() : *opened, rename, options); });
        blobs.merge(more);
        if (!more.empty()) fail("blob \"{}\" is also in an earlier database", more.begin()->first);
      } catch (const std::exception&) {
        rethrow_at(reader ? reader->source().name : databases[i]);
      }
    }
    return blobs;
  }

  void run(Context& ctx) const {
    require(!all || workspace != nullptr, "load_all needs a workspace; name the blobs, or use load_tensors");
    const std::map<std::string, Blob> blobs = read(ctx);
    if (all) {
      for (const auto& [name, blob] : blobs) workspace->create(name) = blob;
      return;
    }
    std::vector<std::string> missing = names;
    std::erase_if(missing, [&](const std::string& name) { return incomplete || blobs.contains(name); });
    require(missing.empty(), "{} lacks {}", readers > 0 ? "the database" : joined(databases), joined(missing, 8));
    for (size_t i = 0; i < names.size(); ++i) {
      if (const auto found = blobs.find(names[i]); found != blobs.end()) ctx.output_blob(i) = found->second;
    }
  }
};

}  // namespace

void register_checkpoints(Registry& registry) {
  registry.add<Save>("Save");
  registry.add<Checkpoint>("Checkpoint");
  registry.add<Load>("Load");
}

}  // namespace doppio::ops
