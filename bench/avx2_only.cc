// Makes the CPU look like one with AVX2 and nothing later, to each library that this process loads
// afterwards. ONNX Runtime has no setting for that, and part of OpenVINO ignores its own.
//
// Linux turns each CPUID instruction into a signal, and the handler answers it.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace {

bool allow_cpuid(bool allows) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allows ? 1 : 0) == 0;
}

void answer(int signal, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL ||
      std::memcmp(reinterpret_cast<const void*>(registers[REG_RIP]), "\x0F\xA2", 2) != 0) {
    std::signal(signal, SIG_DFL);  // a real fault, which now happens again
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(false);
  if (leaf == 7) {  // which lists AVX-512, the dot products and AMX
    b &= part == 0 ? bit_BMI | bit_BMI2 | bit_AVX2 : 0;
    a = c = d = 0;
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

}  // namespace

// For this thread and those that it starts. Returns false where the CPU cannot trap CPUID.
extern "C" [[gnu::visibility("default")]] bool hold_to_avx2() {
  struct sigaction action{};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false);
}
