#include "doppio/base/files.h"

#include <algorithm>

#include "doppio/base/check.h"

namespace doppio {
namespace fs = std::filesystem;

Files Files::under(const fs::path& folder) {
  require(fs::is_directory(folder), "{}: the folder for the net's files does not exist", folder.string());
  return {fs::canonical(folder), Reach::Folder};
}

fs::path Files::confined(const fs::path& path) const {
  // A ".." after a part that does not exist hides later links from the first pass.
  fs::path real = fs::weakly_canonical(fs::weakly_canonical(path));
  const bool inside = std::ranges::mismatch(root_, real).in1 == root_.end();
  require(inside && !fs::is_symlink(real), "\"{}\" leads out of {}, the folder for the net's files", path.string(),
          root_.string());
  return real;
}

fs::path Files::resolve(std::string_view name, bool from_root) const {
  require(!name.empty() && !name.contains('\0'), "a file name is empty, or has a zero byte");
  require(reach_ != Reach::Nowhere, "the net may not touch \"{}\"; name a folder for its files with files= or --files",
          name);
  if (reach_ == Reach::Anywhere) return from_root ? root_ / name : name;
  fs::path path = confined(root_ / name);
  if (fs::is_directory(path)) {
    // A database library opens the files in it.
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      if (entry.is_symlink()) confined(entry.path());
    }
  }
  return path;
}

}  // namespace doppio
