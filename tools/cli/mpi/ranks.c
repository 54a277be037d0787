#define _DEFAULT_SOURCE

#include "tools/cli/mpi/ranks.h"

#include <limits.h>
#include <mpi.h>
#include <unistd.h>

#define POLL_MICROSECONDS 1000
#define TAG 0

/* MPI's own waits spin, which takes a processor from the ranks that are still at work. The caller
 * completes the request, which no longer takes time. */
static void sleep_until_done(MPI_Request request) {
  for (int done = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;) {
    usleep(POLL_MICROSECONDS);
  }
}

static int64_t least(void *user, int64_t value) {
  (void)user;
  int64_t result;
  MPI_Request request;
  MPI_Iallreduce(&value, &result, 1, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD, &request);
  sleep_until_done(request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return result;
}

static void broadcast(void *user, int32_t from, void *bytes, int64_t size) {
  (void)user;
  for (int64_t done = 0; done < size; done += INT_MAX) {
    MPI_Bcast((char *)bytes + done, (int)(size - done < INT_MAX ? size - done : INT_MAX), MPI_BYTE,
              from, MPI_COMM_WORLD);
  }
}

static void send_message(void *user, int32_t to, const int64_t message[2]) {
  (void)user;
  MPI_Send(message, 2, MPI_INT64_T, to, TAG, MPI_COMM_WORLD);
}

static int32_t receive_message(void *user, int64_t message[2]) {
  (void)user;
  MPI_Request request;
  MPI_Status envelope;
  MPI_Irecv(message, 2, MPI_INT64_T, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &request);
  sleep_until_done(request);
  MPI_Wait(&request, &envelope);
  return envelope.MPI_SOURCE;
}

cone_ranks cli_mpi_ranks(void) {
  cone_ranks ranks = {.struct_size = sizeof ranks,
                      .least = least,
                      .broadcast = broadcast,
                      .send = send_message,
                      .receive = receive_message};
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.count);
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, ranks.rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &ranks.node_rank);
  MPI_Comm_size(node, &ranks.node_count);
  int lowest_on_node = ranks.rank;
  MPI_Bcast(&lowest_on_node, 1, MPI_INT, 0, node);
  MPI_Comm_free(&node);
  ranks.is_beside_first = lowest_on_node == 0;
  return ranks;
}
