#include "doppio/formats/pickled_arrays.h"

#include <algorithm>
#include <map>

#include "doppio/base/check.h"
#include "doppio/formats/npy.h"
#include "doppio/formats/pickle.h"
#include "doppio/formats/text.h"

namespace doppio::formats {
namespace {

using enum Pickled::Kind;

/// Without its module, which differs between versions of Python and NumPy.
std::string_view short_name(std::string_view global) { return global.substr(global.rfind('.') + 1); }
bool is_call(const Pickled& object, std::string_view name) {
  return object.kind == Call && short_name(object.bytes) == name;
}

/// Any other object could be where the weights are, so it is not passed over.
void require_plain(std::string_view global) {
  constexpr std::string_view kModules[] = {"__builtin__", "_codecs", "builtins", "collections", "numpy"};
  constexpr std::string_view kNames[] = {"OrderedDict", "_frombuffer", "_reconstruct", "bytes",  "dtype",
                                         "encode",      "frozenset",   "ndarray",      "scalar", "set"};
  if (!std::ranges::contains(kModules, global.substr(0, global.find('.'))) ||
      !std::ranges::contains(kNames, short_name(global)))
    fail("it refers to {}, and only arrays and plain containers are read", printable(global));
}

std::vector<std::pair<const Pickled*, const Pickled*>> entries_of(const Pickled& dict) {
  require(dict.kind == Dict || is_call(dict, "OrderedDict"), "it holds no dict");
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;
  // Python 2 gives an OrderedDict its pairs as an argument.
  if (dict.kind == Call && !dict.arguments->items.empty()) {
    for (const Pickled* pair : (*dict.arguments)[0].items) entries.emplace_back(&(*pair)[0], &(*pair)[1]);
  }
  for (size_t i = 1; i < dict.items.size(); i += 2) entries.emplace_back(dict.items[i - 1], dict.items[i]);
  std::erase_if(entries, [](const auto& entry) { return entry.first->kind != Text && entry.first->kind != Bytes; });
  return entries;
}

const Pickled& state_of(const Pickled& object) {
  require(object.kind == Call && object.state != nullptr, "it is not as NumPy pickles an array");
  return *object.state;
}

struct ArrayParts {
  const Pickled& data;
  const Pickled& dtype;
  const Pickled* shape = nullptr;
  bool is_fortran = false;
};

std::optional<ArrayParts> parts_of(const Pickled& object) {
  if (is_call(object, "scalar")) return ArrayParts{(*object.arguments)[1], (*object.arguments)[0]};
  if (is_call(object, "_frombuffer")) {
    const Pickled& given = *object.arguments;
    require(given[3].bytes == "C" || given[3].bytes == "F", "its axes are in neither C nor Fortran order");
    return ArrayParts{given[0], given[1], &given[2], given[3].bytes == "F"};
  }
  if (!is_call(object, "_reconstruct")) return std::nullopt;
  const Pickled& state = state_of(object);
  return ArrayParts{state[4], state[2], &state[1], state[3].number != 0};
}

/// Up to protocol 2, Python 3 spells bytes as a call that encodes text as Latin-1.
std::string spelled_bytes(const Pickled& call) {
  if (call.as(Call).arguments->items.empty()) return "";
  const std::string_view utf8 = (*call.arguments)[0].as(Text).bytes;
  std::string bytes(utf8.size(), '\0');
  size_t count = 0;
  for (size_t i = 0; i < utf8.size(); ++i) {
    const bool is_pair = utf8[i] < 0 && i + 1 < utf8.size();
    bytes[count++] = is_pair ? static_cast<char>((utf8[i] & 3) << 6 | (utf8[i + 1] & 0x3f)) : utf8[i];
    i += is_pair ? 1 : 0;
  }
  bytes.resize(count);
  return bytes;
}

/// Undefined unless it is an array of real numbers.
Tensor tensor_of(const Pickled& object) {
  const std::optional<ArrayParts> parts = parts_of(object);
  if (!parts) return {};
  const std::string_view byte_order = state_of(parts->dtype)[1].bytes;
  const std::string_view code = (*parts->dtype.arguments)[0].bytes;
  if (code.empty() || !std::string_view("biuf").contains(code[0])) return {};
  std::vector<int64_t> shape;
  if (parts->shape != nullptr) {
    for (const Pickled* size : parts->shape->as(List).items) shape.push_back(size->as(Integer).number);
  }
  const std::string spelled = parts->data.kind == Bytes ? "" : spelled_bytes(parts->data);
  std::string_view data = parts->data.kind == Bytes ? parts->data.bytes : spelled;
  const Tensor tensor = read_array(
      {code, byte_order == ">", Dims(shape), parts->is_fortran}, std::ssize(data),
      [&](void* buffer, int64_t bytes) { data.remove_prefix(data.copy(static_cast<char*>(buffer), bytes)); });
  require(data.empty(), "it has more bytes than {} needs", tensor);
  return tensor;
}

}  // namespace

NamedTensors read_pickled_arrays(std::string_view contents, const Destination& destination) {
  const Pickle pickle(contents);
  std::ranges::for_each(pickle.globals(), require_plain);
  auto entries = entries_of(pickle.root());
  const auto blobs = std::ranges::find(entries, "blobs", [](const auto& entry) { return entry.first->bytes; });
  if (blobs != entries.end() && !parts_of(*blobs->second)) entries = entries_of(*blobs->second);

  NamedTensors tensors;
  std::map<const Pickled*, Tensor> made;  // tied weights are stored once
  // Nothing else is repeated in a real pickle, and a false one could repeat its bytes without end.
  int64_t room = 2 * std::ssize(contents);
  for (const auto& [key, value] : entries) {
    const auto [array, is_new] = made.try_emplace(value);
    try {
      if (const Tensor read = is_new ? tensor_of(*value) : Tensor(); read.defined()) {
        room -= read.bytes();
        array->second = destination.receive(read);
      }
    } catch (const Error&) {
      rethrow_at(text("\"{}\"", printable(key->bytes)));
    }
    if (!array->second.defined()) continue;
    room -= std::ssize(key->bytes);
    require(room >= 0, "its arrays are larger than the file");
    tensors.emplace_back(key->bytes, array->second);
  }
  return tensors;
}

}  // namespace doppio::formats
