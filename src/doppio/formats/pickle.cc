#include "doppio/formats/pickle.h"

#include <charconv>
#include <cstring>
#include <map>
#include <utility>

#include "doppio/base/check.h"
#include "doppio/formats/text.h"

namespace doppio::formats {
namespace {

void require_sound(bool holds) { require(holds, "the pickle is truncated or damaged"); }

std::string_view take(std::string_view& rest, size_t count) {
  require_sound(count <= rest.size());
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

uint32_t take_hex(std::string_view& rest, size_t count) {
  const std::string_view digits = take(rest, count);
  uint32_t value = 0;
  require_sound(std::from_chars(digits.begin(), digits.end(), value, 16).ptr == digits.end());
  return value;
}

/// A string of Python 2 in protocol 0, which is its repr.
std::string unquoted(std::string_view quoted) {
  require_sound(quoted.size() >= 2 && quoted.front() == quoted.back());
  std::string bytes;
  for (std::string_view rest = quoted.substr(1, quoted.size() - 2); !rest.empty();) {
    char letter = take(rest, 1)[0];
    if (letter == '\\') {
      const char code = take(rest, 1)[0];
      const size_t known = std::string_view("nrt").find(code);
      letter = code == 'x' ? static_cast<char>(take_hex(rest, 2)) : known < 3 ? "\n\r\t"[known] : code;
    }
    bytes += letter;
  }
  return bytes;
}

/// Text in protocol 0, which is Latin-1 with \u and \U.
std::string unescaped(std::string_view rest) {
  std::string utf8;
  while (!rest.empty()) {
    const size_t digits = rest.starts_with("\\u") ? 4 : rest.starts_with("\\U") ? 8 : 0;
    const auto first = static_cast<uint8_t>(take(rest, digits > 0 ? 2 : 1)[0]);
    append_utf8(utf8, digits > 0 ? take_hex(rest, digits) : first);
  }
  return utf8;
}

}  // namespace

const Pickled& Pickled::as(Kind wanted) const {
  require_sound(kind == wanted);
  return *this;
}

const Pickled& Pickled::operator[](size_t index) const {
  require_sound(index < as(List).items.size());
  return *items[index];
}

/// Python's stack machine. The cases are the opcodes that `pickletools` documents.
class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view contents) : pickle_(pickle), rest_(contents) {}

  const Pickled* run() {
    for (char opcode = take(rest_, 1)[0]; opcode != '.'; opcode = take(rest_, 1)[0]) {
      if (!try_pushing_value(opcode) && !try_building(opcode)) rearrange(opcode);
    }
    return pop();
  }

 private:
  using enum Pickled::Kind;

  int64_t integer(size_t width) {
    int64_t value = 0;
    std::memcpy(&value, take(rest_, width).data(), width);
    return value;
  }
  std::string_view counted(size_t width) { return take(rest_, integer(width)); }
  std::string_view line() {
    const std::string_view found = take(rest_, rest_.find('\n'));
    rest_.remove_prefix(1);
    return found.substr(0, found.size() - (found.ends_with('\r') ? 1 : 0));
  }
  /// -1 if it is too large, which no size or index is.
  int64_t decimal() {
    const std::string_view digits = line();
    int64_t value = -1;
    std::from_chars(digits.begin(), digits.end(), value);
    return value;
  }
  int64_t long_integer(size_t width) {
    const std::string_view bytes = counted(width);
    int64_t value = !bytes.empty() && bytes.back() < 0 ? -1 : 0;
    if (bytes.size() > sizeof value) return -1;
    bytes.copy(reinterpret_cast<char*>(&value), bytes.size());
    return value;
  }
  std::string_view kept(std::string made) const { return pickle_.decoded_.emplace_back(std::move(made)); }

  void push(Pickled object) { stack_.push_back(&pickle_.objects_.emplace_back(std::move(object))); }
  void push_global(std::string_view module, std::string_view name) {
    constexpr size_t kLongest = 256;
    require_sound(module.size() + name.size() <= kLongest);
    push({Global, 0, pickle_.globals_.emplace_back(kept(text("{}.{}", module, name)))});
  }
  Pickled* top() const {
    require_sound(!stack_.empty());
    return stack_.back();
  }
  Pickled* pop() {
    Pickled* const object = top();
    stack_.pop_back();
    return object;
  }
  std::vector<const Pickled*> pop(size_t count) {
    require_sound(count <= stack_.size());
    std::vector<const Pickled*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<const Pickled*> pop_to_mark() {
    require_sound(!marks_.empty());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }
  void extend(const std::vector<const Pickled*>& items) const { top()->items.append_range(items); }
  void recall(int64_t index) {
    require_sound(memo_.contains(index));
    stack_.push_back(memo_[index]);
  }

  bool try_pushing_value(char opcode) {
    switch (opcode) {
      case 'N': push({}); break;
      case 'F': push({Other, 0, line()}); break;
      case 'G': push({Other, integer(8)}); break;
      case '\x88':
      case '\x89': push({Integer, opcode == '\x88' ? 1 : 0}); break;
      case 'I':
      case 'L': push({Integer, decimal()}); break;
      case 'K': push({Integer, integer(1)}); break;
      case 'M': push({Integer, integer(2)}); break;
      case 'J': push({Integer, static_cast<int32_t>(integer(4))}); break;
      case '\x8a': push({Integer, long_integer(1)}); break;
      case '\x8b': push({Integer, long_integer(4)}); break;
      case 'S': push({Bytes, 0, kept(unquoted(line()))}); break;
      case 'U':
      case 'C': push({Bytes, 0, counted(1)}); break;
      case 'T':
      case 'B': push({Bytes, 0, counted(4)}); break;
      case '\x8e':
      case '\x96': push({Bytes, 0, counted(8)}); break;
      case 'V': push({Text, 0, kept(unescaped(line()))}); break;
      case '\x8c': push({Text, 0, counted(1)}); break;
      case 'X': push({Text, 0, counted(4)}); break;
      case '\x8d': push({Text, 0, counted(8)}); break;
      default: return false;
    }
    return true;
  }

  bool try_building(char opcode) {
    switch (opcode) {
      case ')':
      case ']':
      case '\x8f': push({List}); break;
      case '\x85':
      case '\x86':
      case '\x87': push({List, 0, {}, pop(opcode - '\x84')}); break;
      case 't':
      case 'l':
      case '\x91': push({List, 0, {}, pop_to_mark()}); break;
      case '}': push({Dict}); break;
      case 'd': push({Dict, 0, {}, pop_to_mark()}); break;
      case 'a': extend(pop(1)); break;
      case 's': extend(pop(2)); break;
      case 'e':
      case 'u':
      case '\x90': extend(pop_to_mark()); break;
      case 'c': {
        const std::string_view module = line();
        push_global(module, line());
        break;
      }
      case '\x93': {
        const auto names = pop(2);
        push_global(names[0]->bytes, names[1]->bytes);
        break;
      }
      case 'R':
      case '\x81': {
        const auto parts = pop(2);
        push({Call, 0, parts[0]->as(Global).bytes, {}, &parts[1]->as(List)});
        break;
      }
      case 'b': {
        const Pickled* const state = pop();
        top()->state = state;
        break;
      }
      default: return false;
    }
    return true;
  }

  void rearrange(char opcode) {
    switch (opcode) {
      case '\x80': integer(1); break;
      case '\x95': integer(8); break;
      case '\x98': break;
      case '(': marks_.push_back(stack_.size()); break;
      case '0': !marks_.empty() && marks_.back() == stack_.size() ? marks_.pop_back() : void(pop()); break;
      case '1': pop_to_mark(); break;
      case '2': stack_.push_back(top()); break;
      case 'p': memo_[decimal()] = top(); break;
      case 'q': memo_[integer(1)] = top(); break;
      case 'r': memo_[integer(4)] = top(); break;
      case '\x94': memo_[std::ssize(memo_)] = top(); break;
      case 'g': recall(decimal()); break;
      case 'h': recall(integer(1)); break;
      case 'j': recall(integer(4)); break;
      default:
        fail("it is no pickle of arrays and plain containers: it has opcode {:#04x}", static_cast<uint8_t>(opcode));
    }
  }

  Pickle& pickle_;
  std::string_view rest_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, Pickled*> memo_;
};

Pickle::Pickle(std::string_view contents) : root_(Machine(*this, contents).run()) {}

}  // namespace doppio::formats
