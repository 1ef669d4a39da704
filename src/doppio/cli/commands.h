// Each command prints its result, and returns the process's exit status.
#pragma once

#include <string>
#include <vector>

namespace doppio::cli {

struct NetOptions {
  std::string net;
  std::string init;
  std::string device = "cpu";
  std::vector<std::string> blobs;
};

struct RunOptions : NetOptions {
  std::vector<std::string> inputs;
  std::string output;
  std::string precision = "fp32";
  bool strict = false;
};

int run(const RunOptions& options);
int inspect(const NetOptions& options);
int list_operators(const std::string& name);
int list_devices();

}  // namespace doppio::cli
