/* The helper process's own life. It has one thread, and forks an attendant for each request, so
 * that a slow one delays no other and no output ever enters its memory. */
#pragma once

/* Under this name, proxyd's program calls helper_process_serve. */
#define HELPER_PROCESS_NAME "proxyd-helper"

/* For the daemon's child. It runs the program afresh, to be rid of the daemon's memory, where a
 * --set value may have left a password. */
_Noreturn void helper_process_start(int socket);

/* Serves until the daemon's end of the socket closes, then exits after its attendants. */
_Noreturn void helper_process_serve(void);
