/* Tells the service manager that started proxyd what state it is in, as sd_notify(3) describes.
 * With no $NOTIFY_SOCKET all of this does nothing. For the main thread only. */
#pragma once

/* Connects, which confinement could forbid later, and takes the variable out of the environment so
 * that no secret's command speaks for the service. So call it before the helper process starts. */
void notify_open(void);

/* Also names this process as the service's main one, which after a takeover is news. */
void notify_ready(void);
/* notify_ready ends it, however the reload went. */
void notify_reloading(void);
/* The last word: nothing is sent after it. */
void notify_stopping(void);

/* Says no more. A daemon that was taken over calls this before it drains, since the manager would
 * take its STOPPING for the whole service's, and stop the successor. */
void notify_close(void);
