// Works out what an ahead-of-time model needs: its kernels and its memory.
#include "compiler/aot.h"

#include "runtime/executor.h"

namespace corten::compiler {
namespace {

using kernels::KernelId;

void expect_bounded_inputs(const runtime::Program& program) {
  for (const runtime::Port& input : program.inputs) {
    for (const runtime::Axis& axis : program.axes_of(input)) {
      if (axis.limit < graph::kMaxAxisSize) continue;
      fail(ErrorKind::kInvalidArgument, "input '", program.text_of(input.name),
           "' has the dynamic shape ", program.declared_shape(input),
           "; fix it with --shape or limit it with --max-shape");
    }
  }
}

// A generated class indexes each result by a fixed number of indices.
void expect_fixed_ranks(const runtime::Program& program) {
  for (const runtime::Port& output : program.outputs) {
    if (program.registers[output.rank] == output.axes.count) continue;
    fail(ErrorKind::kUnsupported, "the rank of output '", program.text_of(output.name),
         "' depends on the inputs; fix them with --shape or --scalar");
  }
}

kernels::Catalog needed_kernels(const Image& image) {
  const kernels::Catalog& all = kernels::full_catalog();
  kernels::Catalog needed{};
  for (const KernelId kernel : image.kernels) {
    needed.kernels[static_cast<size_t>(kernel)] = all.kernels[static_cast<size_t>(kernel)];
  }
  for (const MapOp op : image.map_ops) {
    needed.map_routines[static_cast<size_t>(op)] = all.map_routines[static_cast<size_t>(op)];
  }
  return needed;
}

int64_t room_for_data(const Image& image, const runtime::Program& program,
                      std::optional<int64_t> stated) {
  if (stated) {
    if (*stated <= 0 || *stated > graph::kMaxAxisSize) {
      fail(ErrorKind::kInvalidArgument, "the room for data is ", *stated,
           " bytes; expected a positive size");
    }
    return round_up(*stated, kAlignment);
  }
  if (!image.slot_bytes) {
    fail(ErrorKind::kInvalidArgument,
         "the size of some buffers depends on data and has no bound; say how much room they get "
         "with --data-bytes");
  }
  // A growing buffer takes half as much again each time and its old room is not reused, which comes
  // to less than five times its last size. Steps that are planned late have a scratch of their own.
  constexpr int64_t kLateScratch = 1 << 20;
  const bool has_late_steps = std::ranges::any_of(program.steps, [](const runtime::Step& step) {
    return step.planning != runtime::Planning::kAtBind;
  });
  return 5 * *image.slot_bytes + (has_late_steps || program.header.slots > 0 ? kLateScratch : 0);
}

}  // namespace

AotFiles write_aot(const Image& image, std::string_view class_name, std::string_view target,
                   std::optional<int64_t> data_bytes) {
  const AotNames names(class_name);
  const runtime::Program program(image.bytes());
  expect_bounded_inputs(program);
  expect_fixed_ranks(program);

  corten_aot_model model{};
  model.program_bytes = static_cast<int64_t>(image.size);
  model.catalog = needed_kernels(image);
  runtime::Executor probe(program, {&model.catalog});
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    probe.set_input(index, program.sample_shape(program.inputs[index]), nullptr);
  }
  probe.bind();
  model.temporary_bytes = probe.arena_bytes();
  model.scratch_bytes = probe.scratch_bytes();
  model.data_bytes = room_for_data(image, program, data_bytes);
  return {aot_header(names, program, model), aot_object(names.symbol, image, model, target)};
}

}  // namespace corten::compiler
