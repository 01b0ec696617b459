// Reads float32 samples at 16 kHz from the standard input, and prints when speech starts and stops.
//
//   shapes="--shape input=1,576 --shape state=2,1,128 --fix sr=16000"
//   corten aot silero_vad.onnx --class Vad -o vad $shapes
//   g++ -std=c++23 -I. detect_voice.cpp vad.o $(corten config --aot-flags)
#include <algorithm>
#include <cstdio>

#include "vad.h"

int main() {
  constexpr int kContext = 64;  // samples of the chunk before
  constexpr int kChunk = 512;
  Vad vad;
  float* samples = vad.arg0_data();
  std::fill_n(samples, kContext, 0);
  std::fill_n(vad.arg1_data(), 2 * 128, 0);
  bool is_speech = false;
  for (int chunk = 0; std::fread(samples + kContext, sizeof(float), kChunk, stdin) == kChunk;
       ++chunk) {
    if (!vad.Run()) {
      std::fprintf(stderr, "%s\n", vad.error_msg());
      return 1;
    }
    std::copy_n(vad.result1_data(), 2 * 128, vad.arg1_data());
    std::copy_n(samples + kChunk, kContext, samples);
    if (is_speech ? *vad.result0_data() < 0.35F : *vad.result0_data() > 0.5F) {
      is_speech = !is_speech;
      std::printf("%.2f %s\n", chunk * 0.032, is_speech ? "speech" : "silence");
    }
  }
}
