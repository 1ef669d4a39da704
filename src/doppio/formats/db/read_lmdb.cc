// liblmdb trusts every offset in its file, so reading walks the B+ tree here, and checks each.
#include <optional>
#include <utility>
#include <vector>

#include "doppio/base/check.h"
#include "doppio/base/integers.h"
#include "doppio/formats/db/kinds.h"
#include "doppio/formats/file.h"

namespace doppio::formats {
namespace {

struct PageHeader {
  enum Kind : uint8_t { kBranch = 1, kLeaf = 2, kOverflow = 4 };

  uint64_t number;
  uint16_t unused, flags;
  /// The nodes' offsets follow the header, and end here.
  uint16_t offsets_end, nodes_begin;

  bool is(uint64_t expected, Kind kind) const { return number == expected && (flags & 0xf) == kind; }
};

/// Its key follows, and in a leaf then the value, or the number of the page on which that starts.
struct Node {
  static constexpr uint16_t kOverflows = 1;

  uint16_t low, high, flags, key_size;

  uint64_t value_size() const { return low | uint64_t{high} << 16; }
  uint64_t child() const { return value_size() | uint64_t{flags} << 32; }
};

struct Tree {
  static constexpr uint16_t kRepeatsKeys = 4;

  uint32_t page_size;
  uint16_t flags, depth;
  uint64_t branches, leaves, overflows, records, root;
};

/// Each of the first two pages.
struct Meta {
  PageHeader page;
  uint32_t magic, version;
  uint64_t address, map_size;
  Tree free_pages, tree;
  uint64_t last_page, transaction;

  int64_t page_size() const { return free_pages.page_size; }
};

template <class T>
T read_at(const InputFile& file, int64_t offset) {
  T value;
  file.read(&value, offset, sizeof value);
  return value;
}

Meta read_meta(const InputFile& file, int64_t offset) {
  constexpr uint32_t kMagic = 0xbeefc0de;
  constexpr int kDeepest = 32;
  const auto meta = read_at<Meta>(file, offset);
  require(meta.magic == kMagic && meta.version == 1 && meta.page_size() >= 512 && meta.page_size() <= 64 * kKiB &&
              meta.tree.depth <= kDeepest,
          "{} is damaged, or not from a 64-bit LMDB 0.9", kLmdbData);
  return meta;
}

class LmdbCursor final : public Cursor {
 public:
  LmdbCursor(const InputFile& file, const Meta& meta) : file_(file), meta_(meta), unread_pages_(meta.last_page) {}

  bool next() override {
    if (!std::exchange(started_, true) && meta_.tree.depth > 0) descend(meta_.tree.root);
    while (!path_.empty()) {
      Page& page = path_.back();
      if (page.next >= page.end) {
        path_.pop_back();
        continue;
      }
      size_t offset = page.take<uint16_t>(page.next);
      const auto node = page.take<Node>(offset);
      key_ = page.take(offset, node.key_size);
      if (path_.size() == meta_.tree.depth) return find_value(node, page, offset), true;
      descend(node.child());
    }
    require(records_ == meta_.tree.records, "it is damaged: {} of its {} records are there", records_,
            meta_.tree.records);
    return false;
  }
  std::string_view key() override { return key_; }
  std::string_view value() override {
    if (!overflow_) return value_;
    const auto [number, size] = *overflow_;
    const auto start = static_cast<int64_t>(number) * meta_.page_size();
    require_sound(read_at<PageHeader>(file_, start).is(number, PageHeader::kOverflow), number);
    if (buffer_.size() < size) buffer_.resize(size);
    file_.read(buffer_.data(), start + int64_t{sizeof(PageHeader)}, static_cast<int64_t>(size));
    overflow_.reset();
    return value_ = {buffer_.data(), size};
  }

 private:
  static void require_sound(bool holds, uint64_t page) { require(holds, "it is damaged at page {}", page); }

  struct Page {
    uint64_t number;
    std::string bytes;
    /// The offsets of the nodes that are still to come lie between these.
    size_t next = 0, end = 0;

    std::string_view take(size_t& offset, size_t size) const {
      const size_t start = std::exchange(offset, offset + size);
      require_sound(offset <= bytes.size(), number);
      return {bytes.data() + start, size};
    }
    template <class T>
    T take(size_t& offset) const {
      T value;
      take(offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
      return value;
    }
  };

  /// A tree uses each page once, so this also ends a walk in circles.
  void claim(uint64_t first, uint64_t count) {
    require_sound(count <= unread_pages_ && first <= meta_.last_page + 1 - count, first);
    unread_pages_ -= count;
  }

  void descend(uint64_t number) {
    claim(number, 1);
    Page page{number, file_.read(static_cast<int64_t>(number) * meta_.page_size(), meta_.page_size())};
    const auto header = page.take<PageHeader>(page.next);
    page.end = header.offsets_end;
    require_sound(header.is(number, path_.size() + 1 == meta_.tree.depth ? PageHeader::kLeaf : PageHeader::kBranch),
                  number);
    path_.push_back(std::move(page));
  }

  void find_value(const Node& node, const Page& leaf, size_t offset) {
    ++records_;
    overflow_.reset();
    if (node.flags != Node::kOverflows) return void(value_ = leaf.take(offset, node.value_size()));
    const auto first = leaf.take<uint64_t>(offset);
    claim(first, ceil_div(static_cast<int64_t>(sizeof(PageHeader) + node.value_size()), meta_.page_size()));
    overflow_ = {first, node.value_size()};
  }

  const InputFile& file_;
  const Meta& meta_;
  uint64_t unread_pages_;
  uint64_t records_ = 0;
  bool started_ = false;
  /// From the root down.
  std::vector<Page> path_;
  std::string_view key_, value_;
  /// The first page and the size of a value that is not yet read.
  std::optional<std::pair<uint64_t, size_t>> overflow_;
  std::string buffer_;
};

class LmdbDatabase final : public Database {
 public:
  explicit LmdbDatabase(const std::filesystem::path& path) : file_(path), meta_(read_meta(file_, 0)) {
    if (const Meta other = read_meta(file_, meta_.page_size()); other.transaction > meta_.transaction) meta_ = other;
    const uint64_t pages = file_.size() / meta_.page_size();
    require(meta_.last_page < pages, "it is truncated: {} ends before page {}", kLmdbData, meta_.last_page);
    require((meta_.tree.flags & Tree::kRepeatsKeys) == 0, "it allows several values for a key, as Caffe2's never do");
  }
  std::unique_ptr<Cursor> cursor() const override { return std::make_unique<LmdbCursor>(file_, meta_); }
  int64_t most_bytes() const override { return file_.size(); }

 private:
  InputFile file_;
  Meta meta_;
};

}  // namespace

std::unique_ptr<Database> open_lmdb(const std::filesystem::path& path) {
  return std::make_unique<LmdbDatabase>(path / kLmdbData);
}

}  // namespace doppio::formats
