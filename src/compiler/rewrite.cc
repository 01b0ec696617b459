#include "compiler/rewrite.h"

namespace corten::compiler {
namespace {

void follow_replacements(std::vector<Value*>& values) {
  for (Value*& value : values) {
    while (value->replacement != nullptr) value = value->replacement;
  }
}

void absorb_origins(Node& heir, const Node& dead) {
  constexpr size_t kMostOrigins = 64;
  const auto note = [&](std::string_view origin) {
    if (heir.absorbed.size() < kMostOrigins && origin != heir.origin &&
        !std::ranges::contains(heir.absorbed, origin)) {
      heir.absorbed.push_back(origin);
    }
  };
  note(dead.origin);
  std::ranges::for_each(dead.absorbed, note);
}

// Takes back the uses of a node that will not run, and of those that only it needed.
void release(const Node& dead, Node* heir) {
  std::vector<const Node*> pending = {&dead};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (heir != nullptr) absorb_origins(*heir, *node);
    for (Value* input : node->inputs) {
      if (--input->uses == 0 && input->producer != nullptr && !input->producer->has_effect()) {
        pending.push_back(input->producer);
      }
    }
  }
}

void rewrite_region(Graph& graph, Region& region, const Rule& rule) {
  const std::vector<Node*> nodes = std::exchange(region.nodes, {});
  const Graph::Scope scope(graph, region);
  for (Node* node : nodes) {
    follow_replacements(node->inputs);
    for (Region* inner : node->regions()) rewrite_region(graph, *inner, rule);
    graph.keep(*node);
    if (node->has_effect()) continue;
    graph.continue_from(*node);
    Value* old = node->outputs[0];
    Val fresh = rule(*node);
    if (!fresh) continue;
    Node* heir = fresh->producer;
    while (heir != nullptr && heir->is_view()) heir = heir->inputs[0]->producer;
    // The shapes are equal, though they may be written differently.
    if (fresh->shape != old->shape) {
      fresh = emit(graph, op::Reshape{}, {fresh}, fresh->type, old->shape);
    }
    old->replacement = fresh.get();
    fresh->uses += std::exchange(old->uses, 0);
    release(*node, heir);
  }
  follow_replacements(region.results);
}

void clear_uses(const Region& region) {
  for (Value* result : region.results) result->uses = 0;
  for (Node* node : region.nodes) {
    for (Value* value : node->inputs) value->uses = 0;
    for (Value* value : node->outputs) value->uses = 0;
    for (const Region* inner : node->regions()) clear_uses(*inner);
  }
}

void sweep(Region& region) {
  for (Value* result : region.results) ++result->uses;
  std::vector<Node*> live;
  for (size_t index = region.nodes.size(); index-- > 0;) {
    Node* node = region.nodes[index];
    if (!node->has_effect() && node->outputs[0]->uses == 0) continue;
    for (Region* inner : node->regions()) sweep(*inner);
    for (Value* input : node->inputs) ++input->uses;
    live.push_back(node);
  }
  region.nodes.assign(live.rbegin(), live.rend());
}

void set_visible(const std::vector<Value*>& values, bool is_visible) {
  for (Value* value : values) value->is_visible = is_visible;
}

void verify_region(const Region& region) {
  const auto check = [&](const std::vector<Value*>& values, std::string_view user) {
    for (const Value* value : values) {
      if (!value->data && !value->is_visible) {
        fail(ErrorKind::kInternal, "a pass left ", user, " with a value that is not defined");
      }
    }
  };
  set_visible(region.params, true);
  for (Node* node : region.nodes) {
    check(node->inputs, node->origin);
    for (const Region* inner : node->regions()) verify_region(*inner);
    set_visible(node->outputs, true);
  }
  check(region.results, "a region");
  set_visible(region.params, false);
  for (const Node* node : region.nodes) set_visible(node->outputs, false);
}

}  // namespace

void rewrite(Graph& graph, const Rule& rule) {
  rewrite_region(graph, graph.main, rule);
  remove_dead_nodes(graph);
  verify(graph);
}

void remove_dead_nodes(Graph& graph) {
  clear_uses(graph.main);
  sweep(graph.main);
}

void verify(const Graph& graph) { verify_region(graph.main); }

void for_each_node(const Region& region, const std::function<void(Node&)>& visit) {
  for (Node* node : region.nodes) {
    visit(*node);
    for (const Region* inner : node->regions()) for_each_node(*inner, visit);
  }
}

}  // namespace corten::compiler
