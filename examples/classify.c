#include <corten.h>
#include <stdio.h>

int main() {
  float pixels[64];  // white, with a stroke down the middle
  for (int at = 0; at < 64; ++at) pixels[at] = at % 8 == 3 || at % 8 == 4 ? 0 : 1;
  const corten_tensor input = {CORTEN_FLOAT32, 4, {1, 1, 8, 8}, pixels};
  corten_tensor output = {};
  corten_model* model = nullptr;
  corten_context* context = nullptr;
  const bool failed = corten_model_load("demo/digits.onnx", nullptr, &model) != CORTEN_OK ||
                      corten_context_create(model, 0, &context) != CORTEN_OK ||
                      corten_run(context, &input, 1, &output, 1) != CORTEN_OK;
  if (failed) {
    fprintf(stderr, "%s\n", corten_last_error());
  } else {
    const float* scores = output.data;
    int best = 0;
    for (int digit = 1; digit < output.shape[1]; ++digit) {
      best = scores[digit] > scores[best] ? digit : best;
    }
    printf("digit %d\n", best);
  }
  corten_context_destroy(context);
  corten_model_destroy(model);
  return failed;
}
