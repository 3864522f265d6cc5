// Zenoh's routers and clients for the comparison, which compiles this file.
//
//   peer router SETTINGS
//   peer publish SETTINGS KEY plain|blocking|urgent|background   publishes the frames of stdin
//   peer subscribe SETTINGS KEY                                  writes a frame for each message
//   peer count SETTINGS KEY                                      writes empty frames that count them
//
// SETTINGS are lines of KEY=JSON5. Each role says "ready" on stderr, and runs until it is killed.

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zenoh.h>

enum { MAX_PAYLOAD = 65536, COUNT_EVERY_US = 5000 };

// A frame stands for count messages with the same payload.
struct frame {
  uint32_t size, count;
  uint8_t payload[MAX_PAYLOAD];
};

#define HEAD_BYTES offsetof(struct frame, payload)

static atomic_uint arrived;

static void must(bool ok, const char *what) {
  if (!ok) {
    fprintf(stderr, "failed: %s\n", what);
    _exit(1);
  }
}

static void say_ready(void) { fputs("ready\n", stderr); }

static void open_session(z_owned_session_t *session, char *settings) {
  z_owned_config_t config;
  z_config_default(&config);
  for (char *key = strtok(settings, "\n"); key; key = strtok(NULL, "\n")) {
    char *equals = strchr(key, '=');
    must(equals, key);
    *equals = 0;
    must(zc_config_insert_json5(z_loan_mut(config), key, equals + 1) == Z_OK, key);
  }
  must(z_open(session, z_move(config), NULL) == Z_OK, "opening the session");
}

static void publish(const z_loaned_session_t *session, const z_loaned_keyexpr_t *key, const char *manner) {
  z_publisher_options_t options;
  z_publisher_options_default(&options);
  if (!strcmp(manner, "blocking")) {
    options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
  } else if (!strcmp(manner, "urgent")) {
    options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
    options.priority = Z_PRIORITY_REAL_TIME;
    options.is_express = true;
  } else if (!strcmp(manner, "background")) {
    options.congestion_control = Z_CONGESTION_CONTROL_DROP;
    options.priority = Z_PRIORITY_BACKGROUND;
  }
  z_owned_publisher_t publisher;
  must(z_declare_publisher(session, &publisher, key, &options) == Z_OK, "declaring the publisher");
  setvbuf(stdin, malloc(MAX_PAYLOAD), _IOFBF, MAX_PAYLOAD);
  say_ready();

  static struct frame frame;
  while (fread(&frame, HEAD_BYTES, 1, stdin) == 1) {
    must(frame.size <= MAX_PAYLOAD && fread(frame.payload, 1, frame.size, stdin) == frame.size, "reading a frame");
    z_owned_bytes_t payload, shared;
    z_bytes_copy_from_buf(&payload, frame.payload, frame.size);
    for (uint32_t i = 0; i < frame.count; i++) {
      z_bytes_clone(&shared, z_loan(payload));
      z_publisher_put(z_loan(publisher), z_move(shared), NULL); // what it refuses counts as lost
    }
    z_drop(z_move(payload));
  }
}

static void write_frame(const struct frame *frame) {
  must(fwrite(frame, HEAD_BYTES + frame->size, 1, stdout) == 1 && fflush(stdout) == 0, "writing a frame");
}

static void pass_on(z_loaned_sample_t *sample, void *unused) {
  (void)unused;
  static _Thread_local struct frame frame;
  z_bytes_reader_t reader = z_bytes_get_reader(z_sample_payload(sample));
  frame.size = z_bytes_reader_read(&reader, frame.payload, MAX_PAYLOAD);
  frame.count = 1;
  write_frame(&frame);
}

static void count(z_loaned_sample_t *sample, void *unused) {
  (void)sample, (void)unused;
  atomic_fetch_add_explicit(&arrived, 1, memory_order_relaxed);
}

static void subscribe(const z_loaned_session_t *session, const z_loaned_keyexpr_t *key, bool counting) {
  z_owned_closure_sample_t callback;
  z_closure_sample(&callback, counting ? count : pass_on, NULL, NULL);
  must(z_declare_background_subscriber(session, key, z_move(callback), NULL) == Z_OK, "declaring the subscriber");
  say_ready();
  static struct frame frame;
  for (; counting; usleep(COUNT_EVERY_US)) {
    if ((frame.count = atomic_exchange(&arrived, 0))) write_frame(&frame);
  }
}

int main(int argc, char **argv) {
  must(argc >= 3, "a role and its settings");
  const char *role = argv[1];
  z_owned_session_t session;
  open_session(&session, argv[2]);
  z_view_keyexpr_t key;
  if (!strcmp(role, "router")) {
    say_ready();
  } else if (argc < 4 || z_view_keyexpr_from_str(&key, argv[3]) != Z_OK) {
    must(false, "a key");
  } else if (!strcmp(role, "publish")) {
    must(argc == 5, "a manner of publishing");
    publish(z_loan(session), z_loan(key), argv[4]);
  } else {
    subscribe(z_loan(session), z_loan(key), !strcmp(role, "count"));
  }
  for (;;) pause();
}
