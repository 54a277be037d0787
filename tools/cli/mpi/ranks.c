#define _DEFAULT_SOURCE

#include "tools/cli/mpi/ranks.h"

#include <limits.h>
#include <unistd.h>

#define POLL_MICROSECONDS 1000
#define TAG 0

/* MPI's own waits spin, which takes a processor from the ranks that are still at work. */
static cli_mpi_status sleep_until_done(const cli_mpi *mpi, cli_mpi_handle *request) {
  cli_mpi_status status;
  for (int done = 0; mpi->Test(request, &done, &status), !done;) {
    usleep(POLL_MICROSECONDS);
  }
  return status;
}

static int64_t least(void *user, int64_t value) {
  const cli_mpi *mpi = user;
  int64_t result;
  cli_mpi_handle request = 0;
  mpi->Iallreduce(&value, &result, 1, mpi->int64, mpi->minimum, mpi->world, &request);
  sleep_until_done(mpi, &request);
  return result;
}

static void broadcast(void *user, int32_t from, void *bytes, int64_t size) {
  const cli_mpi *mpi = user;
  for (int64_t done = 0; done < size; done += INT_MAX) {
    mpi->Bcast((char *)bytes + done, (int)(size - done < INT_MAX ? size - done : INT_MAX),
               mpi->byte, from, mpi->world);
  }
}

static void send_message(void *user, int32_t to, const int64_t message[2]) {
  const cli_mpi *mpi = user;
  mpi->Send(message, 2, mpi->int64, to, TAG, mpi->world);
}

static int32_t receive_message(void *user, int64_t message[2]) {
  const cli_mpi *mpi = user;
  cli_mpi_handle request = 0;
  mpi->Irecv(message, 2, mpi->int64, mpi->any_source, TAG, mpi->world, &request);
  return sleep_until_done(mpi, &request).words[mpi->source_word];
}

cone_ranks cli_mpi_ranks(cli_mpi *mpi) {
  cone_ranks ranks = {.struct_size = sizeof ranks,
                      .user = mpi,
                      .least = least,
                      .broadcast = broadcast,
                      .send = send_message,
                      .receive = receive_message};
  mpi->Comm_rank(mpi->world, &ranks.rank);
  mpi->Comm_size(mpi->world, &ranks.count);
  cli_mpi_handle node = 0;
  mpi->Comm_split_type(mpi->world, mpi->shared_memory, ranks.rank, mpi->no_info, &node);
  mpi->Comm_rank(node, &ranks.node_rank);
  mpi->Comm_size(node, &ranks.node_count);
  int64_t lowest_on_node = ranks.rank;
  mpi->Bcast(&lowest_on_node, 1, mpi->int64, 0, node);
  mpi->Comm_free(&node);
  ranks.is_beside_first = lowest_on_node == 0;
  return ranks;
}
