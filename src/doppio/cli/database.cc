#include "doppio/base/check.h"
#include "doppio/base/progress.h"
#include "doppio/cli/commands.h"
#include "doppio/cli/output.h"
#include "doppio/cli/video_list.h"
#include "doppio/formats/checkpoint.h"
#include "doppio/formats/file.h"
#include "doppio/formats/text.h"
#include "doppio/video/record.h"

namespace doppio::cli {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  try {
    const formats::InputFile file(path);
    require(file.size() < INT32_MAX / 2, "it is too large to embed");
    return file.read(0, file.size());
  } catch (const std::exception&) {
    rethrow_at(path.string());
  }
}

}  // namespace

int list_database(const ListDatabaseOptions& options) {
  try {
    const formats::DatabaseKind kind = formats::kind_at(options.path);
    const auto database = formats::open_database(options.path, kind);
    int64_t count = 0;
    for (const auto cursor = database->cursor(); cursor->next(); ++count) {
      if (options.limit == 0 || count < options.limit)
        print("{}\n", formats::printable(text("{}: {}", cursor->key(), formats::describe_value(cursor->value()))));
    }
    print("{} of {} records\n", kind, count);
    return 0;
  } catch (const std::exception&) {
    rethrow_at(options.path);
  }
}

int build_database(const BuildDatabaseOptions& options) {
  const formats::DatabaseKind kind = formats::parse_database_kind(options.type);
  const std::vector<ListedVideo> videos = read_video_list(options.list);
  try {
    require(!formats::database_exists(options.path, kind), "it exists already");
    const auto writer = formats::create_database(options.path, kind);
    Progress progress("storing videos", videos.size());
    for (size_t i = 0; i < videos.size(); ++i, progress.advance()) {
      const auto& [path, labels, start_frame, id] = videos[i];
      // Keys of one length sort in the list's order.
      writer->put(text("{:010}", i),
                  video::encode_record(options.embed ? contents_of(path) : path.string(), labels, start_frame, id), {});
    }
    writer->commit();
  } catch (const std::exception&) {
    rethrow_at(options.path);
  }
  print("{}: {} of {} videos, for use_local_file={}\n", options.path, kind, videos.size(), options.embed ? 0 : 1);
  return 0;
}

}  // namespace doppio::cli
