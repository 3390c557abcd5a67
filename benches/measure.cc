// measure REPORT COMMAND...: runs the command, and writes its seconds, CPU seconds and peak bytes to REPORT.
//
// A child's peak memory starts at its parent's, so a child of Python would be charged for Python.
// This parent is tiny. Its clock also leaves out the time that Python takes to start a process.

#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>

static double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double seconds(timeval time) { return time.tv_sec + time.tv_usec * 1e-6; }

int main(int argc, char** argv) {
  if (argc < 3) return std::fputs("usage: measure REPORT COMMAND...\n", stderr), 125;
  double start = now();
  pid_t child = vfork();
  if (child == 0) {
    execvp(argv[2], argv + 2);
    std::perror(argv[2]);
    _exit(127);
  }
  int status;
  rusage usage;
  if (child < 0 || wait4(child, &status, 0, &usage) < 0) return std::perror(argv[2]), 125;
  double elapsed = now() - start;

  FILE* report = std::fopen(argv[1], "w");
  if (!report) return std::perror(argv[1]), 125;
  std::fprintf(report, "%.6f %.6f %ld\n", elapsed, seconds(usage.ru_utime) + seconds(usage.ru_stime),
               usage.ru_maxrss * 1024);
  std::fclose(report);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
