#include <CLI/CLI.hpp>

#include "doppio/base/check.h"
#include "doppio/base/config.h"
#include "doppio/base/parallel.h"
#include "doppio/cli/commands.h"
#include "doppio/cli/output.h"
#include "doppio/ops/plugin.h"

namespace doppio::cli {
namespace {

void add_net_options(CLI::App& command, NetOptions& options) {
  command.add_option("NET", options.net, "The predict net, binary or text")->required();
  command.add_option("--init", options.init, "The init net, which holds the weights")->type_name("NET");
  command.add_option("--device", options.device, "cpu, cuda or cuda:N")->capture_default_str();
  command.add_option("--blob", options.blobs, "A blob to compute instead of the net's outputs; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_model_options(CLI::App& command, ModelCommandOptions& options) {
  add_net_options(command, options);
  command.add_option("--input", options.inputs, "One array, or a file of named arrays; repeatable")
      ->type_name("NAME=FILE.npy | FILE.npz")
      ->allow_extra_args(false);
  command
      .add_option("--weights", options.weights,
                  "A checkpoint, .safetensors, .npz or .pkl, to replace the init net's weights")
      ->type_name("FILE");
  command
      .add_option("--files", options.files, "The folder in which the nets may read and write files; by default none")
      ->type_name("FOLDER");
  command.add_option("--precision", options.precision, "fp32, tf32, fp16 or bf16")->capture_default_str();
  command.add_flag("--strict", options.strict, "Refuse operators that would fall back to the host");
  command.add_flag("--no-optimize", options.plain, "Run the operators one by one, as the net has them");
  command.add_option_function<int>("--threads", set_num_threads,
                                   "CPU threads; by default all that the process may use");
}

void add_bench_options(CLI::App& command, BenchOptions& options) {
  add_model_options(command, options);
  command.add_option("--shape", options.shapes, "Draw a random float32 input of this shape; repeatable")
      ->type_name("[NAME=]1,3,224,224")
      ->allow_extra_args(false);
  command.add_option("--seconds", options.seconds, "How long to measure each latency")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 3600.0));
  command.add_option("--steps", options.steps, "How many of the slowest steps to list")->capture_default_str();
  command.add_option("--trace", options.trace, "Where to save the steps' times, for Perfetto or Chrome")
      ->type_name("FILE.json");
}

int dispatch_command(int argc, char** argv) {
  CLI::App app("Runs Caffe2 nets on CPUs and NVIDIA GPUs.", "doppio");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(1);

  RunOptions options;
  CLI::App& run_command = *app.add_subcommand("run", "Run a net, and summarise or save its outputs");
  add_model_options(run_command, options);
  run_command.add_option("--output", options.output, "Where to save the outputs, as .npz or .safetensors")
      ->type_name("FILE");

  BenchOptions bench_options;
  CLI::App& bench_command = *app.add_subcommand("bench", "Measure a net's latency, and what each operator takes");
  add_bench_options(bench_command, bench_options);

  InspectOptions inspect_options;
  CLI::App& inspect_command =
      *app.add_subcommand("inspect", "Show a net's inputs, outputs, placement and unsupported operators");
  add_net_options(inspect_command, inspect_options);
  inspect_command.add_flag("--dot", inspect_options.dot, "Print the graph for Graphviz instead");

  std::string name;
  CLI::App& ops_command = *app.add_subcommand("ops", "List the operators, or describe one");
  ops_command.add_option("NAME", name);

  CLI::App& db_command = *app.add_subcommand("db", "List a database, or build one of videos")->require_subcommand(1);
  ListDatabaseOptions list_options;
  CLI::App& list_command = *db_command.add_subcommand("list", "Show the records of a minidb, LMDB or LevelDB");
  list_command.add_option("DB", list_options.path)->required();
  list_command.add_option("--limit", list_options.limit, "How many to show; 0 for all")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  BuildDatabaseOptions build_options;
  CLI::App& build_command = *db_command.add_subcommand("build", "Make a database for VideoInput from a list of videos");
  build_command.add_option("CSV", build_options.list, "Paths and labels; perhaps also start_frame and id")->required();
  build_command.add_option("DB", build_options.path)->required();
  build_command.add_option("--type", build_options.type, "minidb, lmdb or leveldb")->capture_default_str();
  build_command.add_flag("--embed", build_options.embed, "Store the videos themselves, and not their paths");

  app.add_subcommand("devices", "Show the hardware, and measure its copy rates");

  std::vector<std::string> plugins;
  for (CLI::App* command : {&run_command, &bench_command, &inspect_command, &ops_command}) {
    command->add_option("--plugin", plugins, "A shared library of operators; repeatable")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  CLI11_PARSE(app, argc, argv);
  for (const std::string& path : plugins) load_library(path);
  if (list_command) return list_database(list_options);
  if (build_command) return build_database(build_options);
  if (run_command) return run(options);
  if (bench_command) return bench(bench_options);
  if (inspect_command) return inspect(inspect_options);
  return ops_command ? list_operators(name) : list_devices();
}

}  // namespace
}  // namespace doppio::cli

int main(int argc, char** argv) {
  try {
    const int status = doppio::cli::dispatch_command(argc, argv);
    doppio::require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "cannot write the output");
    return status;
  } catch (const std::exception& error) {
    doppio::cli::write(stderr, doppio::text("doppio: {}\n", error.what()));
    return 1;
  }
}
