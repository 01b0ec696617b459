// The whole C++ API.
#pragma once

#include "corten/compile.h"
#include "corten/info.h"
#include "corten/model.h"
#include "corten/ops.h"
#include "corten/sequence.h"
#include "corten/streams.h"
