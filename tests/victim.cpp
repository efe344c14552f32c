// A small compiled library that crashes on request.
#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

template <typename T> static void store(volatile T *place) { *place = 1; }

static struct sigaction previous_action;
static sigjmp_buf recovery;
static void *guard_page;
static std::atomic<bool> pool_has_work;

// As in wasmtime, a JVM or Go: a fault that is not its own goes to the previous handler.
static void handle_fault(int number, siginfo_t *info, void *context) {
  if (info->si_addr == guard_page) siglongjmp(recovery, 1);
  if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN)
    sigaction(number, &previous_action, nullptr);
  else if (previous_action.sa_flags & SA_SIGINFO)
    previous_action.sa_sigaction(number, info, context);
  else
    previous_action.sa_handler(number);
}

extern "C" {
void crash_in_template() { store<double>(nullptr); }
int read_nowhere(volatile int *place) { return *place + 1; }
void write_nowhere() { *(volatile int *)nullptr = 1; }
int divide(volatile int by) { return 100 / by; }
void illegal_instruction() { __builtin_trap(); }
int recurse(int depth) {
  volatile char frame[256] = {};
  return recurse(depth + 1) + frame[depth % 256];
}
void allocate_too_much() { std::vector<char> data(1UL << 60); }
void crash_on_worker() { std::thread([] { read_nowhere(nullptr); }).join(); }
static std::atomic<int> continued;
// A worker holds the mutex until the process has been stopped and continued so many times.
void lock_until_continued(pthread_mutex_t *mutex, int times) {
  static std::atomic<bool> is_locked;
  signal(SIGCONT, [](int) { continued++; });
  std::thread([=] {
    pthread_mutex_lock(mutex);
    is_locked = true;
    while (continued < times) {}
    pthread_mutex_unlock(mutex);
    while (true) pause();
  }).detach();
  while (!is_locked) {}
  read_nowhere(nullptr);
}
void crash_on_worker_later() {
  std::thread([] { usleep(300000); read_nowhere(nullptr); }).detach();
}
void crash_on_worker_once_there_is(const char *file) {
  std::thread([file = std::string(file)] {
    while (access(file.c_str(), F_OK)) usleep(10000);
    read_nowhere(nullptr);
  }).detach();
}
void start_pool() {
  std::thread([] {
    while (!pool_has_work) usleep(10000);
    read_nowhere(nullptr);
  }).detach();
}
void crash_in_pool() {
  pool_has_work = true;
  for (;;) pause();
}
void install_fault_handler() {
  guard_page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action = {};
  action.sa_sigaction = handle_fault;
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &previous_action);
}
int fault_and_recover() {
  if (sigsetjmp(recovery, 1)) return 1;
  *(volatile char *)guard_page = 1;
  return 0;
}
void say_and_abort(const char *words) {
  fprintf(stderr, "%s\n", words);
  abort();
}
void say_and_exit(const char *words, int status) {
  puts(words);
  exit(status);
}
int exit_in_forked_child(int status) {
  if (fork() == 0) exit(status);
  wait(&status);
  return WEXITSTATUS(status);
}
void exit_on_worker(int status) { std::thread([status] { exit(status); }).join(); }
void crash_in_generated_code() {
  const unsigned char store_at_zero[] = {0x31, 0xc0, 0x88, 0x00, 0xc3};  // x86-64
  void *page = mmap(nullptr, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::copy_n(store_at_zero, sizeof store_at_zero, static_cast<unsigned char *>(page));
  reinterpret_cast<void (*)()>(page)();
}
void fill_slowly(long bytes) {
  char *block = static_cast<char *>(malloc(bytes));
  for (long at = 0; at < bytes; at += 4096) {
    *(volatile char *)(block + at) = 1;
    for (volatile int spin = 0; spin < 5000; spin = spin + 1) {}
  }
}
int crash_in_forked_child() {
  int status = 0;
  if (fork() == 0) write_nowhere();
  wait(&status);
  return WTERMSIG(status);
}
void spin() {
  for (volatile unsigned turns = 0;; turns = turns + 1) {}
}
void flood(long lines) {
  for (long line = 0; line < lines; line++) fprintf(stderr, "%099ld\n", line);
}
}
