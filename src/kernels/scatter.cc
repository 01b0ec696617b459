#include <cstring>

#include "base/small_types.h"
#include "kernels/catalog.h"
#include "kernels/indices.h"
#include "kernels/map_routine.h"

namespace corten::kernels {
namespace {

// Changes its output in place, in the order of the indices, so a repeated one has one meaning.
// Operands: output [1, d1 .. dk, inner] with contiguous rows, and dense int64 indices [n, k],
// updates [n, inner]. Parameter, if any: the MapOp that combines an element with its update,
// instead of replacing it.
class Scatter {
 public:
  explicit Scatter(const Request& request) : target_(request.operands[0]) {
    expect(request.operands.size() == 3 && request.params.size() <= 1);
    const View& indices = request.operands[1];
    const View& updates = request.operands[2];
    expect(indices.rank == 2 && updates.rank == 2 && target_.rank == indices.dim(1) + 2 &&
           target_.has_dense_rows() && is_dense_int64(indices) && updates.is_dense() &&
           updates.type == target_.type && updates.dim(0) == indices.dim(0) &&
           updates.dim(1) == target_.dim(-1));
    count_ = indices.dim(0);
    for (const int64_t op : request.params) {
      expect(op >= 0 && op < std::ssize(kMapOps) && request.map_routines[op] != nullptr &&
             kMapOps[op].operands == 2 && !is_comparison(static_cast<MapOp>(op)) &&
             !is_small(target_.type));
      combine_ = request.map_routines[op]->find(request.isa, target_.type, target_.type);
      expect(combine_ != nullptr);
    }
  }

  static Work work() { return {}; }

  void run(Data data, int64_t /*task*/, std::byte* /*scratch*/) const {
    const int64_t bytes = target_.dim(-1) * size_of(target_.type);
    for (int64_t index = 0; index < count_; ++index) {
      std::byte* slice =
          data[0] + locate_slice(target_, 0, as<int64_t>(data[1]) + index * (target_.rank - 2)) *
                        size_of(target_.type);
      const std::byte* update = data[2] + index * bytes;
      if (combine_ == nullptr) {
        std::memcpy(slice, update, bytes);
      } else {
        combine_({slice, 0, {slice, update, update}, {}, 1, target_.dim(-1)});
      }
    }
  }

 private:
  View target_;
  int64_t count_;
  MapFn* combine_ = nullptr;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(scatter, Scatter);
