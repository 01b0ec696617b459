#include "corten/reports.h"

#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/fail.h"

#include "corten/info.h"
#include "profile_page.h"

namespace corten {
namespace {

using Json = nlohmann::ordered_json;

// Names from a model need not be valid UTF-8.
std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <class Range, class Describe>
Json list_of(const Range& items, const Describe& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json size_or_null(int64_t bytes) { return bytes > 0 ? Json(bytes) : Json(); }

Json bench_json(const BenchReport& report) {
  const Timing& timing = report.timing;
  Json inputs = Json::object();
  for (const TensorInfo& input : report.inputs) inputs[input.name] = cat(input);
  return {{"inputs", inputs},
          {"threads", report.threads},
          {"streams", report.streams},
          {"cache", report.cache_note.empty() ? "warm" : "cold"},
          {"cache_note", report.cache_note},
          {"load_ms", report.load_ms},
          {"first_result_ms", report.first_result_ms},
          {"calls", timing.calls},
          {"latency_us",
           {{"p50", timing.p50},
            {"p90", timing.p90},
            {"p99", timing.p99},
            {"min", timing.min},
            {"max", timing.max}}},
          {"histogram", list_of(histogram(timing),
                                [](const TimingBin& bin) {
                                  return Json{{"up_to_us", bin.up_to}, {"share", bin.share}};
                                })},
          {"throughput_per_s", timing.calls_per_second},
          {"cpu_us_per_call", timing.cpu_per_call},
          {"peak_memory_bytes", report.peak_memory},
          {"drift", timing.drift},
          {"noisy", timing.is_noisy()}};
}

Json step_json(size_t index, const StepInfo& step) {
  std::vector<std::string> nodes = step.absorbed;
  if (!step.origin.empty()) nodes.insert(nodes.begin(), step.origin);
  return {
      {"step", index}, {"operation", step.operation}, {"kernel", step.kernel}, {"nodes", nodes}};
}

Json step_profile_json(const StepProfile& step) {
  Json json = step_json(step.index, step.info);
  json.update(
      {{"precision", name_of(step.precision)},
       {"shapes",
        list_of(step.shapes,
                [](const Extents& shape) { return std::vector(shape.begin(), shape.end()); })},
       {"runs", step.runs},
       {"tasks", step.tasks},
       {"time_us", step.microseconds},
       {"gflops", step.operations / step.microseconds / 1000},
       {"gb_per_s", static_cast<double>(step.bytes) / step.microseconds / 1000},
       {"limit", step.is_compute_bound ? "compute" : "memory"},
       {"share_of_limit", step.share_of_limit},
       {"arena", list_of(step.arena, [](const StepRun::Extent& extent) {
          return Json{
              {"buffer", extent.buffer}, {"offset", extent.offset}, {"bytes", extent.bytes}};
        })}});
  return json;
}

Json profile_json(const Profile& profile) {
  Json peaks = Json::object();
  for (const auto& [precision, peak] : profile.peaks) peaks[name_of(precision)] = peak;
  return {{"model", profile.model},
          {"threads", profile.threads},
          {"calls", profile.calls},
          {"time_us", profile.microseconds},
          {"arena_bytes", profile.arena_bytes},
          {"peak_gflops", peaks},
          {"bandwidths", list_of(profile.bandwidths,
                                 [](const Profile::Bandwidth& level) {
                                   return Json{{"bytes", level.bytes},
                                               {"gb_per_s", level.gigabytes_per_second}};
                                 })},
          {"steps", list_of(profile.steps, step_profile_json)}};
}

Json difference_json(const Difference& gap) {
  return {{"largest", gap.largest},
          {"mean", gap.mean},
          {"mean_signed", gap.mean_signed},
          {"relative", gap.relative}};
}

}  // namespace

std::string to_json(const Topology& topology) {
  const ThreadChoice choice = choose_threads(topology);
  Json facts = {
      {"version", version()},
      {"source", topology.source},
      {"sockets", topology.sockets.size()},
      {"physical_cores", topology.cores.size()},
      {"online_cpus", topology.online.size()},
      {"online_cpu_list", format_cpu_list(topology.online)},
      {"numa_nodes", topology.numa_nodes.size()},
      {"allowed_cpus", topology.allowed.size()},
      {"allowed_cpu_list", format_cpu_list(topology.allowed)},
      {"allowed_cores", topology.allowed_cores().size()},
      {"cpu_quota", topology.quota ? Json(*topology.quota) : Json()},
      {"llc_bytes", size_or_null(topology.llc_bytes())},
      {"threads", choice.threads},
      {"threads_reason", choice.reason},
      {"capability", name_of(best_capability())},
  };
  for (const Capability capability : usable_capabilities()) {
    facts["capabilities"].push_back(name_of(capability));
  }
  for (const Core& core : topology.cores) {
    facts["cores"].push_back(
        {{"cpus", format_cpu_list(core.cpus)},
         {"socket", core.socket},
         {"numa_node", core.numa_node >= 0 ? Json(core.numa_node) : Json()},
         {"kind", core.kind == CoreKind::kEfficiency ? "efficiency" : "performance"}});
  }
  facts["caches"] = Json::array();
  for (const Cache& cache : topology.caches) {
    constexpr std::array kKinds = {"data", "instruction", "unified"};
    facts["caches"].push_back({{"level", cache.level},
                               {"kind", kKinds.at(static_cast<size_t>(cache.kind))},
                               {"bytes", size_or_null(cache.bytes)},
                               {"cpus", format_cpu_list(cache.cpus)}});
  }
  return text_of(facts);
}

std::string to_json(const BenchReport& report) { return text_of(bench_json(report)); }

std::string to_json(const Sweep& sweep) {
  const auto setting = [&](size_t index) {
    return Json{{"threads", sweep.settings[index].threads},
                {"streams", sweep.settings[index].streams}};
  };
  return text_of({{"settings", list_of(sweep.settings, bench_json)},
                  {"best_latency", setting(sweep.best_latency)},
                  {"best_throughput", setting(sweep.best_throughput)}});
}

std::string to_json(const TimeRatio& ratio) {
  return text_of({{"ratio", ratio.ratio}, {"low", ratio.low}, {"high", ratio.high}});
}

std::string to_json(const Profile& profile) { return text_of(profile_json(profile)); }

std::string to_json(const CheckReport& report) {
  const auto level_json = [&](const CheckReport::Level& level) {
    Json json = {{"name", level.name},
                 {"passes", level.passes},
                 {"outputs", Json::object()},
                 {"first_divergence", nullptr}};
    for (size_t index = 0; index < level.outputs.size(); ++index) {
      json["outputs"][report.outputs[index]] = difference_json(level.outputs[index]);
    }
    if (level.divergence) {
      json["first_divergence"] = step_json(level.divergence->index, level.divergence->step);
      json["first_divergence"].update(difference_json(level.divergence->difference));
    }
    return json;
  };
  return text_of({{"passes", report.passes()},
                  {"tolerance", report.tolerance},
                  {"levels", list_of(report.levels, level_json)}});
}

std::string to_json(const TuneReport& report) {
  Json layers = Json::object();
  for (const auto& [layer, precision] : report.model.layer_precisions) {
    layers[layer] = name_of(precision);
  }
  return text_of({{"layers", layers},
                  {"chosen_on", report.chosen_on},
                  {"held_out", report.held_out},
                  {"error", report.error},
                  {"held_out_error", report.held_out_error},
                  {"speed_up", report.speed_up},
                  {"f32_bytes", report.float32_bytes},
                  {"bytes", report.bytes}});
}

void write_trace(const Profile& profile, const std::filesystem::path& path) {
  const Json events = list_of(profile.events, [&](const Profile::Event& event) {
    const StepProfile& step = profile.steps[event.step];
    return Json{{"name", step.info.operation},
                {"cat", step.info.kernel},
                {"ph", "X"},
                {"ts", event.start},
                {"dur", event.duration},
                {"pid", 1},
                {"tid", 1},
                {"args", step_json(step.index, step.info)}};
  });
  write_atomically(path,
                   as_bytes(text_of({{"traceEvents", events}, {"displayTimeUnit", "ns"}}, -1)));
}

void write_page(const Profile& profile, const std::filesystem::path& path) {
  // Without a '<', no name can end the element that holds the data.
  std::string data;
  for (const char letter : text_of(profile_json(profile), -1)) {
    data += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  constexpr std::string_view kPlace = "PROFILE_JSON";
  std::string page(kProfilePage);
  write_atomically(path, as_bytes(page.replace(page.find(kPlace), kPlace.size(), data)));
}

}  // namespace corten
