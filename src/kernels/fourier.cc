// The discrete Fourier transform, in float64 and in n log n time for any length.
#include <cmath>
#include <numbers>

#include "kernels/catalog.h"

namespace corten::kernels {
namespace {

// Two rows go side by side.
using Pair = double __attribute__((vector_size(16)));

struct Complex {
  Pair real;
  Pair imaginary;

  Complex operator+(const Complex& b) const { return {real + b.real, imaginary + b.imaginary}; }
  Complex operator-(const Complex& b) const { return {real - b.real, imaginary - b.imaginary}; }
  Complex operator*(const Complex& b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }
  Complex conjugate() const { return {real, -imaginary}; }
};

// e^(-2 pi i part / whole)
Complex root_of_unity(int64_t part, int64_t whole) {
  const double angle =
      -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole);
  return {Pair{} + std::cos(angle), Pair{} + std::sin(angle)};
}

constexpr int64_t kLargestRadix = 61;

// Or 0 if it has no small factor.
int64_t radix_of(int64_t length) {
  if (length % 4 == 0) return 4;
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

bool has_only_small_factors(int64_t length) {
  while (length > 1 && radix_of(length) != 0) length /= radix_of(length);
  return length == 1;
}

// Stockham's method, for a length with only small factors. It goes back and forth between two
// arrays, and so needs no reordering.
class SmallFactors {
 public:
  // `room` holds three arrays of `length`.
  SmallFactors(int64_t length, Complex* room)
      : length_(length), roots_(room), values_(room + length), spare_(room + 2 * length) {
    constexpr int64_t kRun = 32;  // of roots that share a sine and a cosine
    for (int64_t index = 0; index < length; ++index) {
      const int64_t fine = index % kRun;
      roots_[index] = index < kRun || fine == 0 ? root_of_unity(index, length)
                                                : roots_[index - fine] * roots_[fine];
    }
  }

  // The input, and then the result.
  std::span<Complex> values() const { return {values_, static_cast<size_t>(length_)}; }

  void transform() {
    for (int64_t done = 1; done < length_; std::swap(values_, spare_)) {
      const int64_t radix = radix_of(length_ / done);
      const int64_t apart = length_ / radix;
      for (int64_t first = 0; first < apart; first += done) {
        radix == 4 ? split_in_four(first, done, apart) : split(radix, first, done, apart);
      }
      done *= radix;
    }
  }

 private:
  // Each of `count` values from `first` on is combined with those a multiple of `apart` after it.
  void split_in_four(int64_t first, int64_t count, int64_t apart) const {
    const std::array turns = {roots_[first], roots_[2 * first], roots_[3 * first]};
    const Complex* in = values_ + first;
    Complex* out = spare_ + 4 * first;
    for (const Complex* const end = in + count; in < end; ++in, ++out) {
      const Complex even_sum = in[0] + in[2 * apart];
      const Complex even_difference = in[0] - in[2 * apart];
      const Complex odd_sum = in[apart] + in[3 * apart];
      const Complex odd_difference = in[apart] - in[3 * apart];
      const Complex turned = {odd_difference.imaginary, -odd_difference.real};
      out[0] = even_sum + odd_sum;
      out[count] = (even_difference + turned) * turns[0];
      out[2 * count] = (even_sum - odd_sum) * turns[1];
      out[3 * count] = (even_difference - turned) * turns[2];
    }
  }

  void split(int64_t radix, int64_t first, int64_t count, int64_t apart) const {
    for (int64_t part = 0; part < radix; ++part) {
      const Complex turn = roots_[part * first];
      Complex* out = spare_ + radix * first + part * count;
      for (int64_t index = first; index < first + count; ++index) {
        Complex sum = values_[index];
        for (int64_t term = 1, root = 0; term < radix; ++term) {
          root += part * apart - (root + part * apart < length_ ? 0 : length_);
          sum = sum + values_[index + term * apart] * roots_[root];
        }
        *out++ = sum * turn;
      }
    }
  }

  int64_t length_;
  Complex* roots_;
  Complex* values_;
  Complex* spare_;
};

// Bluestein's method: any length as a convolution with a chirp, done by a power of two.
class AnyLength {
 public:
  static int64_t room_for(int64_t length) { return checked_mul(length, 17); }

  AnyLength(int64_t length, Complex* room)
      : length_(length),
        padded_(has_only_small_factors(length) ? length : std::bit_ceil<uint64_t>(2 * length - 1)),
        inner_(padded_, room),
        filter_(room + 3 * padded_),
        chirp_(filter_ + padded_) {
    if (padded_ == length) return;
    const std::span<Complex> values = inner_.values();
    const Complex share = {Pair{} + 1 / static_cast<double>(padded_), {}};
    std::ranges::fill(values, Complex{});
    for (int64_t index = 0, square = 0; index < length; ++index) {
      chirp_[index] = root_of_unity(square, 2 * length);
      values[index] = values[(padded_ - index) % padded_] = chirp_[index].conjugate() * share;
      square = (square + 2 * index + 1) % (2 * length);
    }
    inner_.transform();
    std::ranges::copy(inner_.values(), filter_);
  }

  // The input, and then the result.
  std::span<Complex> values() const { return inner_.values().first(length_); }

  void transform() {
    if (padded_ == length_) return inner_.transform();
    multiply(values(), chirp_, false);
    std::ranges::fill(inner_.values().subspan(length_), Complex{});
    inner_.transform();
    multiply(inner_.values(), filter_, true);  // between conjugates, the transform is its inverse
    inner_.transform();
    for (Complex& value : values()) value = value.conjugate();
    multiply(values(), chirp_, false);
  }

 private:
  static void multiply(std::span<Complex> values, const Complex* factors, bool conjugates) {
    for (Complex& value : values) {
      value = value * *factors++;
      if (conjugates) value = value.conjugate();
    }
  }

  int64_t length_;
  int64_t padded_;
  SmallFactors inner_;
  Complex* filter_;
  Complex* chirp_;
};

// Operands, both dense float64: the first bins [rows, bins, 2], and the samples [rows, length, 1 or
// 2]. Parameter: whether it is the inverse, which it does not divide by the length.
class Fourier {
 public:
  explicit Fourier(const Request& request) {
    expect(request.operands.size() == 2 && request.params.size() == 1);
    for (const View& view : request.operands) {
      expect(view.type == DType::kFloat64 && view.rank == 3 && view.is_dense());
    }
    const View& output = request.operands[0];
    const View& input = request.operands[1];
    rows_ = input.dim(0);
    length_ = input.dim(1);
    parts_ = input.dim(2);
    bins_ = output.dim(1);
    expect(output.dim(0) == rows_ && bins_ <= length_ && output.dim(2) == 2 &&
           (parts_ == 1 || parts_ == 2));
    sign_ = request.params[0] != 0 ? -1 : 1;
    scratch_.add<Complex>(AnyLength::room_for(length_));
    // Each task makes the tables again.
    const int64_t pairs = ceil_div(rows_, 2);
    const bool is_shared =
        Split::is_worth_sharing(2 * static_cast<double>(input.count()), request.threads);
    split_ = Split::into(pairs, is_shared ? std::min<int64_t>(pairs, request.threads) : 1);
  }

  Work work() const { return {split_.tasks(), scratch_.bytes()}; }

  void run(Data data, int64_t task, std::byte* scratch) const {
    AnyLength method(length_, as<Complex>(scratch));
    for (int64_t row = 2 * split_.begin(task); row < 2 * split_.end(task); row += 2) {
      const int64_t twin = row + 1 < rows_ ? 1 : 0;  // a last odd row is its own
      const double* in = as<double>(data[1]) + row * length_ * parts_;
      const int64_t in_step = twin * length_ * parts_;
      for (Complex& value : method.values()) {
        value = {Pair{in[0], in[in_step]},
                 parts_ == 2 ? sign_ * Pair{in[1], in[in_step + 1]} : Pair{}};
        in += parts_;
      }
      method.transform();
      double* out = as<double>(data[0]) + row * bins_ * 2;
      for (const Complex& value : method.values().first(bins_)) {
        for (const int lane : {0, 1}) {
          out[lane * twin * bins_ * 2] = value.real[lane];
          out[lane * twin * bins_ * 2 + 1] = sign_ * value.imaginary[lane];
        }
        out += 2;
      }
    }
  }

 private:
  int64_t rows_;
  int64_t length_;
  int64_t parts_;
  int64_t bins_;
  double sign_;
  ScratchLayout scratch_;
  Split split_;
};

}  // namespace
}  // namespace corten::kernels

CORTEN_DEFINE_KERNEL(fourier, Fourier);
