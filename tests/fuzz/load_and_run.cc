#include "fuzz.h"

namespace corten::fuzz {

void load_and_run(Bytes file) {
  std::mt19937 random = random_from(file);
  const Model model = Model::from_bytes(file, {.optimize = random() % 4 != 0,
                                               .precision = static_cast<Precision>(random() % 3),
                                               .memory_limit = kMemoryLimit});
  Context context(model, Device(any_device(random)));
  context.set_interrupt(soon());
  if (random() % 4 == 0 && !model.inputs().empty()) {
    may_refuse([&] {
      const TensorInfo& input = model.inputs()[random() % model.inputs().size()];
      context.bind_state(input.name, model.outputs()[random() % model.outputs().size()].name,
                         any_inputs({input}, random)[0]);
    });
  }
  for (int call = 0; call < 3; ++call) {
    may_refuse([&] { context.run(any_inputs(context.inputs(), random)); });
  }
}

}  // namespace corten::fuzz

CORTEN_FUZZ(corten::fuzz::load_and_run)
