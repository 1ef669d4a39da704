// Each command prints its result, and returns the process's exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace doppio::cli {

struct NetOptions {
  std::string net;
  std::string init;
  std::string device = "cpu";
  std::vector<std::string> blobs;
};

struct InspectOptions : NetOptions {
  bool dot = false;
};

struct ModelCommandOptions : NetOptions {
  std::vector<std::string> inputs;
  std::string weights;
  std::optional<std::string> files;
  std::string precision = "fp32";
  bool strict = false;
  bool plain = false;
};

struct RunOptions : ModelCommandOptions {
  std::string output;
};

struct BenchOptions : ModelCommandOptions {
  std::vector<std::string> shapes;
  double seconds = 1;
  size_t steps = 10;
  std::string trace;
};

struct ListDatabaseOptions {
  std::string path;
  int64_t limit = 20;
};

struct BuildDatabaseOptions {
  std::string list;
  std::string path;
  std::string type = "lmdb";
  bool embed = false;
};

int list_database(const ListDatabaseOptions& options);
int build_database(const BuildDatabaseOptions& options);
int run(const RunOptions& options);
int bench(const BenchOptions& options);
int inspect(const InspectOptions& options);
int list_operators(const std::string& name);
int list_devices();

}  // namespace doppio::cli
