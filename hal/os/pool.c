#define _POSIX_C_SOURCE 200809L
#include "hal/os/pool.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "hal/os/memory.h"

#define NANOSECONDS 1000000000

struct hal_pool {
  cone_allocator allocator;
  pthread_mutex_t mutex; /* guards all below */
  pthread_cond_t started, finished;
  int closing;

  hal_task task;
  void *user;
  int64_t next, count;
  int32_t workers; /* the most that may join this list */
  int32_t joined;  /* those that have; each takes the next worker number */
  int32_t running;
  int awaited; /* nonzero: the end of every task is signalled */
  int64_t failed_index;
  cone_error failure;

  int32_t thread_count;
  pthread_t threads[];
};

/* Joins the list and works until it is empty. Called with the mutex held. */
static void work(hal_pool *pool) {
  const int32_t worker = pool->joined++;
  ++pool->running;
  while (pool->next < pool->count) {
    const int64_t index = pool->next++;
    cone_error error;
    error.message[0] = '\0';
    pthread_mutex_unlock(&pool->mutex);
    const cone_status status = pool->task(pool->user, index, worker, &error);
    pthread_mutex_lock(&pool->mutex);
    if (status != CONE_OK && index < pool->failed_index) {
      cone_error_set(&pool->failure, status, "%s",
                     error.message[0] ? error.message : cone_status_name(status));
      pool->failed_index = index;
      pool->next = pool->count;
    }
    if (pool->awaited) {
      pthread_cond_signal(&pool->finished);
    }
  }
  if (--pool->running == 0) {
    pthread_cond_signal(&pool->finished);
  }
}

static void *serve(void *argument) {
  hal_pool *pool = argument;
  pthread_mutex_lock(&pool->mutex);
  while (!pool->closing) {
    if (pool->next < pool->count && pool->joined < pool->workers) {
      work(pool);
    } else {
      pthread_cond_wait(&pool->started, &pool->mutex);
    }
  }
  pthread_mutex_unlock(&pool->mutex);
  return NULL;
}

cone_status cone_hal_pool_create(int32_t threads, const cone_allocator *allocator, hal_pool **pool,
                                 cone_error *error) {
  *pool = NULL;
  hal_pool *made =
      cone_hal_allocate_zeros(allocator, sizeof *made + (size_t)threads * sizeof(pthread_t), error);
  if (!made) {
    return CONE_OUT_OF_MEMORY;
  }
  if (allocator) {
    made->allocator = *allocator;
  }
  pthread_mutex_init(&made->mutex, NULL);
  pthread_cond_init(&made->started, NULL);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&made->finished, &monotonic);
  pthread_condattr_destroy(&monotonic);

  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  /* Faults are raised on the thread that caused them, where the host's handler must see them. */
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGBUS);
  sigdelset(&all, SIGFPE);
  sigdelset(&all, SIGILL);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  while (made->thread_count < threads &&
         !pthread_create(&made->threads[made->thread_count], NULL, serve, made)) {
    ++made->thread_count;
  }
  pthread_sigmask(SIG_SETMASK, &callers, NULL);

  if (made->thread_count < threads) {
    cone_hal_pool_destroy(made);
    return cone_error_set(error, CONE_OUT_OF_MEMORY, "cannot start %d threads", threads);
  }
  *pool = made;
  return CONE_OK;
}

void cone_hal_pool_destroy(hal_pool *pool) {
  if (!pool) {
    return;
  }
  pthread_mutex_lock(&pool->mutex);
  pool->closing = 1;
  pthread_cond_broadcast(&pool->started);
  pthread_mutex_unlock(&pool->mutex);
  for (int32_t k = 0; k < pool->thread_count; ++k) {
    pthread_join(pool->threads[k], NULL);
  }
  pthread_cond_destroy(&pool->finished);
  pthread_cond_destroy(&pool->started);
  pthread_mutex_destroy(&pool->mutex);
  const cone_allocator allocator = pool->allocator;
  cone_hal_release(&allocator, pool);
}

void cone_hal_pool_start(hal_pool *pool, int64_t count, int32_t workers, hal_task task,
                         void *user) {
  pthread_mutex_lock(&pool->mutex);
  pool->task = task;
  pool->user = user;
  pool->next = 0;
  pool->count = count;
  pool->workers = workers;
  pool->joined = 0;
  pool->failed_index = count;
  if (pool->thread_count) {
    pthread_cond_broadcast(&pool->started);
  } else {
    work(pool);
  }
  pthread_mutex_unlock(&pool->mutex);
}

int64_t cone_hal_pool_await(hal_pool *pool, int64_t count, double seconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  const int64_t nanoseconds = deadline.tv_nsec + (int64_t)(seconds * NANOSECONDS);
  deadline.tv_sec += nanoseconds / NANOSECONDS;
  deadline.tv_nsec = nanoseconds % NANOSECONDS;
  pthread_mutex_lock(&pool->mutex);
  pool->awaited = 1;
  int is_late = 0;
  while (pool->next - pool->running < count && !is_late) {
    is_late = pthread_cond_timedwait(&pool->finished, &pool->mutex, &deadline) != 0;
  }
  pool->awaited = 0;
  const int64_t ended = pool->next - pool->running;
  pthread_mutex_unlock(&pool->mutex);
  return ended;
}

cone_status cone_hal_pool_finish(hal_pool *pool, cone_error *error) {
  pthread_mutex_lock(&pool->mutex);
  while (pool->next < pool->count || pool->running) {
    pthread_cond_wait(&pool->finished, &pool->mutex);
  }
  const cone_status status = pool->failure.status;
  if (status != CONE_OK && error) {
    *error = pool->failure;
  }
  pool->failure.status = CONE_OK;
  pthread_mutex_unlock(&pool->mutex);
  return status;
}

cone_status cone_hal_pool_run(hal_pool *pool, int64_t count, hal_task task, void *user,
                              cone_error *error) {
  cone_hal_pool_start(pool, count, INT32_MAX, task, user);
  return cone_hal_pool_finish(pool, error);
}
