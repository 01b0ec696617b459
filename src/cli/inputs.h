// From the command line's inputs to tensors.
#pragma once

#include "cli/picture.h"

namespace corten::cli {

// Each argument is [NAME=]VALUE. Those without a name fill the remaining inputs in order.
std::map<std::string, Tensor> read_named_inputs(const Model& model,
                                                const std::vector<std::string>& arguments,
                                                const PictureOptions& picture);

// ONNX's test layout: `folder` is a test_data_set, or holds several.
std::vector<std::filesystem::path> find_data_sets(const std::filesystem::path& folder);
// Its files `kind`_0.pb, `kind`_1.pb and so on.
std::vector<Tensor> read_data_set(const std::filesystem::path& folder, std::string_view kind);

// Each entry of the folder is a sample: a file for a model's only input, a folder with a file named
// after each input, or a test_data_set.
std::vector<std::vector<Tensor>> read_samples(const Model& model,
                                              const std::filesystem::path& folder,
                                              const PictureOptions& picture);

}  // namespace corten::cli
