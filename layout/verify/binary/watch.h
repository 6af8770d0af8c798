// Stand between libc10 and the allocator. As in the model's heap, new bytes are 0xcd, realloc
// always moves, and an address is never used twice.
#pragma once
#include <c10/core/alignment.h>
#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <new>

extern "C" void* __libc_memalign(size_t, size_t);
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_realloc(void*, size_t);
extern "C" void __libc_free(void*);

namespace watch {

inline bool on = false;
inline bool saw_posix_memalign = false;
inline long until_failure = 0;
inline std::map<void*, size_t>* blocks = nullptr;

// The driver's own bookkeeping happens under one of these.
struct Pause {
  bool was = on;
  Pause() { on = false; }
  ~Pause() { on = was; }
};

inline void* poisoned(size_t size, size_t alignment = 0) {
  return memset(__libc_memalign(alignment ? alignment : 16, size + 16), 0xcd, size);
}

inline void* allocate(size_t size, size_t alignment, void* old) {
  Pause pause;
  void* block = --until_failure ? poisoned(size, alignment) : nullptr;
  printf("call %s %zu %zu %zu %zu\n", old ? "realloc" : "malloc", size, alignment,
         size_t(block), size_t(old));
  if (block && old) {
    memcpy(block, old, std::min(size, blocks->at(old)));
    blocks->erase(old);
  }
  if (block) (*blocks)[block] = size;
  return block;
}

inline bool knows(void* block) { return on && blocks->count(block); }

}  // namespace watch

// operator new and operator delete end up here too.
extern "C" void* malloc(size_t size) noexcept {
  return watch::on ? watch::allocate(size, 0, nullptr) : __libc_malloc(size);
}

extern "C" void* realloc(void* old, size_t size) noexcept {
  if (!old) return malloc(size);
  return watch::knows(old) ? watch::allocate(size, 0, old) : __libc_realloc(old, size);
}

extern "C" int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  watch::saw_posix_memalign = true;
  *block = watch::on ? watch::allocate(size, alignment, nullptr) : __libc_memalign(alignment, size);
  return *block ? 0 : ENOMEM;
}

extern "C" void free(void* block) noexcept {
  if (!watch::knows(block)) return __libc_free(block);
  watch::Pause pause;
  printf("call free 0 0 0 %zu\n", size_t(block));
  watch::blocks->erase(block);
}

// Some builds take a storage's data from a mimalloc inside libc10, where no malloc sees it. These
// stand in front of c10::alloc_cpu and c10::free_cpu, and give a watched block in its place.
#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
void* watched_alloc_cpu(size_t) asm(ALLOC_CPU);
void watched_free_cpu(void*) asm(FREE_CPU);

void* watched_alloc_cpu(size_t size) {
  static auto real = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, ALLOC_CPU));
  static bool is_unseen = real(1) && !watch::saw_posix_memalign;
  if (!is_unseen || !watch::on || ptrdiff_t(size) <= 0) return real(size);
  void* block = watch::allocate(size, c10::gAlignment, nullptr);
  return block ? block : throw std::bad_alloc();
}

void watched_free_cpu(void* block) {
  static auto real = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, FREE_CPU));
  watch::knows(block) ? free(block) : real(block);
}
