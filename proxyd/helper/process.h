/* The helper process's own life. It has one thread, and forks an attendant for each request, so
 * that a slow one delays no other and no output ever enters its memory. */
#pragma once

/* Serves until the daemon's end of the socket closes, then exits after its attendants. */
_Noreturn void helper_process_run(int socket);
