/* Rank 0 deals the slabs, from a thread of its own, while it makes slabs like any other rank. No
 * pixel or voxel is sent: each rank reads and writes the shared files. */
#define _GNU_SOURCE

#include "tools/cli/mpi/ranks.h"

#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hal/base.h"
#include "hal/os/pool.h"

#define POLL_MICROSECONDS 1000

/* Each message is one int64_t. */
enum {
  TAG_ASK,     /* to rank 0, which answers with TAG_SLAB */
  TAG_SLAB,    /* a slab, or -1 */
  TAG_WRITTEN, /* the slab that is finished, on rank 0's machine */
  TAG_ON_DISK, /* the same from another machine, which has flushed it */
  TAG_END,     /* a rank has stopped; nonzero if the job cannot succeed */
  TAG_REPORT   /* JSON text instead */
};

static cli_place place;
static int shares_machine_with_first;

/* MPI's own waits spin, which takes a processor from the ranks that are still at work. The caller
 * completes the request, which no longer takes time. */
static void sleep_until_done(MPI_Request request) {
  for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;) {
    usleep(POLL_MICROSECONDS);
  }
}

static int64_t least(int64_t value) {
  int64_t result;
  MPI_Request request;
  MPI_Iallreduce(&value, &result, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD, &request);
  sleep_until_done(request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return result;
}

static cone_status agree(cone_status status, cone_error *error) {
  const int first_failed = (int)least(status == CONE_OK ? place.count : place.rank);
  if (first_failed == place.count) {
    return CONE_OK;
  }
  if (place.rank == first_failed) {
    error->status = status;
  }
  MPI_Bcast(error, sizeof *error, MPI_BYTE, first_failed, MPI_COMM_WORLD);
  return first_failed == 0
             ? error->status
             : cone_error_set(error, error->status, "rank %d: %s", first_failed, error->message);
}

static void broadcast(void *bytes, int64_t size) {
  for (int64_t done = 0; done < size; done += INT_MAX) {
    MPI_Bcast((char *)bytes + done, (int)cone_min(size - done, INT_MAX), MPI_BYTE, 0,
              MPI_COMM_WORLD);
  }
}

static void receive_array(int rank, json_t *array) {
  MPI_Status message;
  int length;
  MPI_Probe(rank, TAG_REPORT, MPI_COMM_WORLD, &message);
  MPI_Get_count(&message, MPI_CHAR, &length);
  char *text = malloc(length + 1);
  if (!text) {
    MPI_Abort(MPI_COMM_WORLD, CLI_EXIT_FAILURE);
  }
  MPI_Recv(text, length, MPI_CHAR, rank, TAG_REPORT, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  json_t *more = json_loadb(text, length, 0, NULL);
  json_array_extend(array, more);
  json_decref(more);
  free(text);
}

static void gather(json_t *array) {
  if (place.rank == 0) {
    for (int rank = 1; rank < place.count; rank++) {
      receive_array(rank, array);
    }
    return;
  }
  char *text = json_dumps(array, JSON_COMPACT);
  MPI_Send(text, text ? (int)strlen(text) : 0, MPI_CHAR, 0, TAG_REPORT, MPI_COMM_WORLD);
  free(text);
}

static void send_number(int rank, int tag, int64_t number) {
  MPI_Send(&number, 1, MPI_INT64_T, rank, tag, MPI_COMM_WORLD);
}

static int64_t receive_number(int rank, int tag, MPI_Status *message) {
  int64_t number;
  MPI_Request request;
  MPI_Irecv(&number, 1, MPI_INT64_T, rank, tag, MPI_COMM_WORLD, &request);
  sleep_until_done(request);
  MPI_Wait(&request, message);
  return number;
}

static int dooms_the_job(const cli_run *run, cone_status status) {
  return status != CONE_OK && !cli_cpu_may_take_over(&run->filters, status);
}

/* Answers the other ranks until all have stopped, whatever fails meanwhile. */
static cone_status serve(void *user, int64_t index, int32_t worker, cone_error *error) {
  (void)index, (void)worker;
  cli_journal *journal = user;
  cone_status status = CONE_OK;
  for (int at_work = place.count - 1; at_work > 0;) {
    MPI_Status message;
    const int64_t number = receive_number(MPI_ANY_SOURCE, MPI_ANY_TAG, &message);
    if (message.MPI_TAG == TAG_ASK) {
      send_number(message.MPI_SOURCE, TAG_SLAB, cli_journal_deal(journal));
    } else if (message.MPI_TAG == TAG_END) {
      at_work--;
    } else if (status == CONE_OK) {
      status = cli_journal_finish(journal, number, message.MPI_TAG == TAG_ON_DISK, error);
    }
    if (status != CONE_OK || (message.MPI_TAG == TAG_END && number)) {
      cli_journal_stop(journal);
    }
  }
  return status;
}

static cone_status make_slabs_as_first(cli_run *run, cone_error *error) {
  hal_pool *server;
  if (cone_hal_pool_create(1, NULL, &server, error) != CONE_OK) {
    cli_journal_stop(run->journal);
    serve(run->journal, 0, 0, NULL);
    return error->status;
  }
  cone_hal_pool_start(server, 1, 1, serve, run->journal);
  const cone_status status = cli_one_rank.make_slabs(run, error);
  const int is_doomed = dooms_the_job(run, status);
  if (is_doomed) {
    cli_journal_stop(run->journal);
  }
  const cone_status served = cone_hal_pool_finish(server, is_doomed ? NULL : error);
  cone_hal_pool_destroy(server);
  return is_doomed || served == CONE_OK ? status : served;
}

/* A filter asks for slabs on one thread and finishes them on others. */
static pthread_mutex_t mpi_mutex = PTHREAD_MUTEX_INITIALIZER;

static int64_t ask_for_slab(void *user) {
  (void)user;
  pthread_mutex_lock(&mpi_mutex);
  send_number(0, TAG_ASK, 0);
  const int64_t slab = receive_number(0, TAG_SLAB, MPI_STATUS_IGNORE);
  pthread_mutex_unlock(&mpi_mutex);
  return slab;
}

static cone_status tell_of_slab(void *writer, int64_t slab, cone_error *error) {
  if (!shares_machine_with_first) {
    CONE_TRY(cone_io_writer_sync(writer, error));
  }
  pthread_mutex_lock(&mpi_mutex);
  send_number(0, shares_machine_with_first ? TAG_WRITTEN : TAG_ON_DISK, slab);
  pthread_mutex_unlock(&mpi_mutex);
  return CONE_OK;
}

static cone_status make_slabs(cli_run *run, cone_error *error) {
  if (place.rank == 0) {
    return make_slabs_as_first(run, error);
  }
  const cone_status status =
      cli_run_filters(run, &(cli_dealer){run->writer, ask_for_slab, tell_of_slab}, error);
  send_number(0, TAG_END, dooms_the_job(run, status));
  return status;
}

cli_ranks cli_mpi_ranks(void) {
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.count);
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, place.rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &place.node_rank);
  MPI_Comm_size(node, &place.node_count);
  int lowest_on_node = place.rank;
  MPI_Bcast(&lowest_on_node, 1, MPI_INT, 0, node);
  MPI_Comm_free(&node);
  shares_machine_with_first = lowest_on_node == 0;
  return (cli_ranks){.place = place,
                     .agree = agree,
                     .least = least,
                     .broadcast = broadcast,
                     .gather = gather,
                     .make_slabs = make_slabs};
}
