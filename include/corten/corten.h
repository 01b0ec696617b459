// The whole C++ API.
#pragma once

#include "corten/bench.h"
#include "corten/cache.h"
#include "corten/check.h"
#include "corten/compile.h"
#include "corten/info.h"
#include "corten/limits.h"
#include "corten/model.h"
#include "corten/ops.h"
#include "corten/precision.h"
#include "corten/profile.h"
#include "corten/reports.h"
#include "corten/sequence.h"
#include "corten/streams.h"
#include "corten/timing.h"
#include "corten/tune.h"
