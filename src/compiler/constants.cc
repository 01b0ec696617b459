#include "compiler/constants.h"

#include "kernels/copy.h"

namespace corten::compiler {
namespace {

kernels::View view_of(const Place& place) {
  kernels::View view{place.type, place.rank(), {}, {}};
  if (place.rank() > kernels::kMaxAxes) fail(ErrorKind::kUnsupported, "a weight has too many axes");
  std::ranges::transform(place.dims, view.dims.begin(), &Dim::constant);
  std::ranges::transform(place.strides, view.strides.begin(), &Dim::constant);
  return view;
}

void copy_now(const Place& to, std::byte* to_base, const Place& from, const std::byte* from_base) {
  const int size = size_of(to.type);
  kernels::copy_views(view_of(to), to_base + to.offset.constant() * size, view_of(from),
                      from_base + from.offset.constant() * size, kernels::isa_of(best_capability()),
                      *inline_dispatcher());
}

}  // namespace

ConstantLayout::ConstantLayout(const Schedule& schedule)
    : schedule_(schedule), offsets_(schedule.buffers.size()) {
  for (int index = 0; index < std::ssize(schedule.buffers); ++index) {
    const ScheduledBuffer& buffer = schedule.buffers[index];
    if (buffer.kind == BufferInfo::Kind::kConstant && buffer.first_use >= 0) {
      order_.push_back(index);
    }
  }
  // Within a step, the small ones go first and so stay out of the way of the weights.
  std::ranges::stable_sort(order_, {}, [&](int index) {
    return std::pair(schedule.buffers[index].first_use, schedule.buffers[index].bytes.constant());
  });
  for (const int index : order_) {
    offsets_[index] = bytes_;
    bytes_ = round_up(checked_add(bytes_, schedule.buffers[index].bytes.constant()), kAlignment);
  }
}

std::vector<StoredConstant> ConstantLayout::write(std::byte* section,
                                                  const ReleaseSources& release) const {
  constexpr int64_t kReleaseEvery = 2 << 20;
  int64_t unreleased = 0;
  const auto note_read = [&](int64_t bytes) {
    unreleased += bytes;
    if (unreleased < kReleaseEvery) return;
    unreleased = 0;
    if (release) release();
  };
  std::vector<StoredConstant> stored;
  for (const int index : order_) {
    const ScheduledBuffer& buffer = schedule_.buffers[index];
    const int64_t bytes = buffer.bytes.constant();
    std::byte* to = section + offsets_[index];
    stored.push_back({offsets_[index], bytes, size_of(buffer.type),
                      buffer.source ? buffer.source->data() : nullptr});
    if (!buffer.source) {
      make(index, to);
      note_read(bytes);
      continue;
    }
    for (int64_t done = 0; done < bytes; done += kReleaseEvery) {
      const int64_t count = std::min(kReleaseEvery, bytes - done);
      std::copy_n(buffer.source->data() + done, count, to + done);
      note_read(count);
    }
  }
  return stored;
}

void ConstantLayout::make(int index, std::byte* to) const {
  const ScheduledBuffer& buffer = schedule_.buffers[index];
  std::vector<std::byte> made;
  const auto contents_of = [&](int other) {
    const ScheduledBuffer& from = schedule_.buffers[other];
    if (from.source) return from.source->data();
    made.assign(from.bytes.constant(), std::byte{0});
    make(other, made.data());
    return std::as_const(made).data();
  };
  for (const auto& [target, source] : buffer.copies) {
    copy_now(target, to, source, contents_of(source.buffer));
  }
  if (buffer.function) {
    buffer.function(to, buffer.argument ? contents_of(*buffer.argument) : nullptr);
  }
}

}  // namespace corten::compiler
