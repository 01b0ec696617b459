#include "compiler/compile.h"

namespace corten::compiler {

Image compile(Graph& graph, const Settings& settings) {
  remove_dead_nodes(graph);
  if (settings.optimize) {
    fold_constants(graph, false);
    for (const auto pass : {simplify, find_integer_arithmetic, recognize_layers}) pass(graph);
    if (settings.precision_of) lower_precision(graph, settings.precision_of);
    hoist_maps(graph);
    finish_in_registers(graph);
    normalize_images_in_place(graph);
    multiply_planes(graph);
    fold_constants(graph, true);
    fuse_elementwise(graph);
    turn_vector_products(graph);
  }
  return emit_program(make_schedule(graph.main, settings.optimize), graph.declared,
                      graph.memory_limit, settings.release);
}

}  // namespace corten::compiler
