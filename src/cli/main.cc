// The `corten` command: its arguments. The commands themselves are in commands.h.
#include <print>

#include <CLI/CLI.hpp>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace corten::cli {
namespace {

void add_model(CLI::App& command, ModelArguments& model) {
  command.add_option("model", model.path, "An ONNX file or a compiled one")->required();
  const auto add_list = [&](const char* name, std::vector<std::string>& values, const char* form,
                            const char* help) {
    command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
  };
  add_list("--shape", model.shapes, "NAME=SIZES",
           "Fix an input's shape (x=1,3,224,224) or a named axis (batch=1)");
  add_list("--max-shape", model.max_shapes, "NAME=SIZES", "Limit them instead");
  add_list("--fix", model.scalars, "NAME=VALUE", "Turn a one-element input into a constant");
  command.add_flag("--no-optimize", model.unoptimized, "Run each operator as it is written");
  command.add_option("--precision", model.precision, "For a float model's products")
      ->check(CLI::IsMember({"f32", "bf16", "int8"}));
  command
      .add_option("--memory-limit", model.memory_limit,
                  "For the weights, and for a call, such as 2GiB")
      ->transform(CLI::AsSizeValue(true));
}

void add_picture_options(CLI::App& command, PictureOptions& picture) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->group("Pictures")->allow_extra_args(false);
  };
  add("--resize", picture.size, "The size, where the model leaves it open")
      ->type_name("WIDTHxHEIGHT");
  add("--crop", picture.crop,
      "Keep the aspect ratio, and this share of the centre (0.875 for ImageNet)")
      ->check(CLI::Range(0.01, 1.0));
  add("--scale", picture.scale,
      "Multiplies pixels of 0 to 255; by default 1/255 for a float input");
  add("--mean", picture.mean, "Then subtracted: one value, or one per channel")->delimiter(',');
  add("--std", picture.deviation, "Then divided by")->delimiter(',');
  add("--layout", picture.layout, "Where the model's shape does not tell")
      ->check(CLI::IsMember({"nchw", "nhwc"}));
  command.add_flag("--bgr", picture.bgr, "Blue first")->group("Pictures");
}

// Adds a command that calls a model. Its inputs are the arguments that nothing else takes.
CLI::App& add_caller(CLI::App& app, const char* name, const char* help, ModelArguments& model,
                     CallArguments& call, const std::function<void()>& action) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_model(command, model);
  // Taken one at a time, because CLI11 would split a list in brackets.
  command
      .add_option_function<std::string>(
          "-i,--input", [&](const std::string& text) { call.inputs.push_back(text); },
          "A .npy, .pb, PNG or JPEG file, or values such as [[1,2],[3,4]]; -i may be left out")
      ->type_name("[NAME=]VALUE")
      ->trigger_on_parse();
  command.allow_extras();
  command.add_option("--threads", call.threads, "For one call; by default, one per usable core");
  add_picture_options(command, call.picture);
  command.callback([&, action] {
    for (const std::string& extra : command.remaining()) {
      if (extra.starts_with("--")) throw CLI::ExtrasError({extra});
      call.inputs.push_back(extra);
    }
    action();
  });
  return command;
}

void add_timing_options(CLI::App& command, TimingOptions& timing) {
  CLI::Option* time =
      command.add_option("--time", timing.seconds, "Seconds to run for")->capture_default_str();
  command.add_option("--iterations", timing.iterations, "Calls to make instead")
      ->check(CLI::PositiveNumber)
      ->excludes(time);
  command
      .add_option_function<std::string>(
          "--cache", [&](const std::string& state) { timing.cold = state == "cold"; },
          "cold wipes the caches before each call")
      ->check(CLI::IsMember({"warm", "cold"}));
  command.add_option("--rate", timing.rate, "Calls a second; by default, back to back");
}

void add_options(CLI::App& command, RunArguments& arguments) {
  command.add_option("-o,--output", arguments.output,
                     "Write a .npy file, or a folder of one per output");
  command.add_option("--top,--top-k", arguments.top, "Show the best classes")
      ->check(CLI::PositiveNumber);
  command.add_option("--labels", arguments.labels, "Their names, one per line");
  command.add_flag("--softmax", arguments.softmax, "Show their scores as probabilities");
}

void add_options(CLI::App& command, BenchArguments& arguments) {
  add_timing_options(command, arguments.timing);
  command.add_option("--mode", arguments.mode, "One call at a time, or several")
      ->check(CLI::IsMember({"latency", "throughput"}));
  command
      .add_option("--streams", arguments.streams, "Calls at once; by default, one per usable core")
      ->check(CLI::PositiveNumber);
  command.add_flag("--json", arguments.json, "For programs");
  CLI::Option* sweep = command.add_flag("--sweep", arguments.sweep,
                                        "Try numbers of threads and streams, and recommend one");
  const auto add_other = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->group("Comparing, in alternation")->excludes(sweep);
  };
  add_other("--vs", arguments.other_model, "With another model");
  add_other("--vs-threads", arguments.other_threads, "With another number of threads");
  add_other("--vs-streams", arguments.other_streams, "With another number of streams");
  add_other("--vs-precision", arguments.other_precision, "With another precision");
}

void add_options(CLI::App& command, ProfileArguments& arguments) {
  add_timing_options(command, arguments.timing);
  command.add_option("--trace", arguments.trace, "Write a trace for Perfetto or Chrome");
  command.add_option("--html", arguments.page,
                     "Write a page with a roofline, the times and the arena");
  command.add_flag("--json", arguments.json, "For programs");
}

void add_options(CLI::App& command, CheckArguments& arguments) {
  command
      .add_option("--data", arguments.data,
                  "Inputs and expected outputs: a test_data_set, or a folder of them")
      ->excludes("--input");
  command.add_option("--tolerance", arguments.tolerance, "Relative to an output's largest value")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--json", arguments.json, "For programs");
}

void add_options(CLI::App& command, CompileArguments& arguments) {
  command.add_option("-o,--output", arguments.output, "The file to write, such as model.corten")
      ->required();
  CLI::Option* samples =
      command.add_option("--samples", arguments.samples,
                         "A folder of inputs, on which to choose each layer's precision");
  samples->needs(
      command
          .add_option("--max-error", arguments.max_error,
                      "The most that an output may differ from f32, as a share of its length")
          ->needs(samples));
  command.add_option("--threads", arguments.threads, "That the choice is timed with");
  add_picture_options(command, arguments.picture);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs ONNX models on CPUs.", "corten");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(1);

  ModelArguments model;
  CallArguments call;
  RunArguments running;
  add_options(
      add_caller(app, "run", "Run a model once", model, call, [&] { run(model, call, running); }),
      running);
  BenchArguments timing;
  add_options(add_caller(app, "bench", "Time a model, on inputs that are given or made", model,
                         call, [&] { bench(model, call, timing); }),
              timing);
  ProfileArguments profiling;
  add_options(add_caller(app, "profile", "Time each step, beside this machine's limits", model,
                         call, [&] { profile(model, call, profiling); }),
              profiling);
  CheckArguments checking;
  add_options(add_caller(app, "check", "Compare the answers of every kernel level", model, call,
                         [&] { check(model, call, checking); }),
              checking);

  bool verify = false;
  CLI::App* command =
      app.add_subcommand("inspect", "Show a model's inputs, outputs, steps and memory");
  add_model(*command, model);
  command->add_flag("--verify", verify, "Check the checksum of a compiled file's weights");
  command->callback([&] { inspect(model, verify); });

  CompileArguments compiling;
  command = app.add_subcommand("compile", "Write a file that starts at once");
  add_model(*command, model);
  add_options(*command, compiling);
  command->callback([&] { compile(model, compiling); });

  std::string output;
  AotOptions aot;
  command = app.add_subcommand("aot", "Write a header and an object file to link into a program");
  add_model(*command, model);
  command->add_option("--class", aot.class_name, "The C++ class, such as demo::Mlp")->required();
  command->add_option("-o,--output", output, "The files' path, without .h and .o")->required();
  command->add_option("--target", aot.target,
                      "x86_64, aarch64, ppc64le or s390x; by default this machine's");
  command->add_option("--data-bytes", aot.data_bytes,
                      "Room for buffers whose size depends on data");
  command->callback([&] {
    aot.model = model.options();
    compile_ahead_of_time(model.path, output, aot);
  });

  bool json = false;
  std::optional<std::string> sysroot;
  command = app.add_subcommand("info", "Show this machine, and how Corten uses it");
  command->add_flag("--json", json, "For programs");
  command->add_option("--sysroot", sysroot,
                      "Read another machine's /sys and /proc from this folder");
  command->callback([&] { info(sysroot, json); });

  command = app.add_subcommand("operators", "List the ONNX operators that Corten runs");
  command->callback([] { std::println("{}", join(supported_operators())); });

  command = app.add_subcommand("config", "Print what a build needs to use Corten");
  for (const auto& [flag, help] : kConfigFlags) {
    command->add_flag_callback(flag, [name = flag] { config(name); }, help);
  }
  command->require_option(1);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to the standard output");
  return 0;
}

}  // namespace
}  // namespace corten::cli

int main(int argc, char** argv) {
  try {
    return corten::cli::dispatch(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "corten: %s\n", corten::cli::printable(error.what()).c_str());
    return 1;
  }
}
