#include "onnx/axis_classes.h"

namespace corten::onnx {

using graph::Atom;
using graph::Dim;

AxisClasses AxisClasses::by_name() {
  AxisClasses classes;
  classes.joins_all_ = true;
  return classes;
}

size_t AxisClasses::class_of(size_t axis) {
  while (parents_[axis] != axis) axis = parents_[axis] = parents_[parents_[axis]];
  return axis;
}

Dim AxisClasses::next_axis(graph::Graph& graph, const std::string& name, graph::DimFacts facts) {
  const size_t axis = symbols_.size();
  const size_t first = first_of_name_.emplace(name, axis).first->second;
  if (axis == parents_.size()) parents_.push_back(joins_all_ && is_telling(name) ? first : axis);
  const size_t leader = class_of(axis);
  return symbols_.emplace_back(leader < axis ? Dim(symbols_[leader])
                                             : graph.dims.symbol(name, facts));
}

AxisClasses AxisClasses::joined_as_in(const graph::Graph& trial) const {
  AxisClasses joined;
  joined.parents_ = parents_;
  // The axes that each atom depends on, as the leaders of their classes at the time.
  std::vector<std::set<size_t>> axes(trial.dims.atoms().size());
  for (size_t axis = 0; axis < symbols_.size(); ++axis) {
    const Atom* atom = symbols_[axis].atom();
    if (is_telling(atom->name)) axes[atom->id] = {axis};
  }
  for (const Atom& atom : trial.dims.atoms()) {
    for (const Dim arg : atom.args) {
      if (arg.is_constant()) continue;
      for (const graph::Term& term : arg.polynomial()->terms) {
        for (const Atom* factor : term.factors) {
          for (const size_t axis : axes[factor->id]) axes[atom.id].insert(joined.class_of(axis));
        }
      }
    }
    if (atom.kind != Atom::Kind::kEqual && atom.kind != Atom::Kind::kBroadcast) continue;
    std::map<std::string_view, size_t> leaders;
    for (const size_t axis : axes[atom.id]) {
      joined.parents_[axis] = leaders.emplace(symbols_[axis].atom()->name, axis).first->second;
    }
  }
  return joined;
}

}  // namespace corten::onnx
