/* Rewrites one file while a timer sends a signal every millisecond, whose handler asks for no restarts.
   Prints the share of the opens that failed with EINTR. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum { CALLS = 50000 };

static void ignore(int signal) { (void)signal; }

int main(int count, char **arguments) {
    struct sigaction action = {.sa_handler = ignore};
    struct itimerval timer = {{0, 1000}, {0, 1000}};
    int interrupted = 0;
    if (count != 2 || sigaction(SIGALRM, &action, NULL) || setitimer(ITIMER_REAL, &timer, NULL)) return 1;
    for (int call = 0; call < CALLS; call++) {
        int file = open(arguments[1], O_WRONLY | O_CREAT | O_TRUNC, 0644);
        if (file >= 0) close(file);
        else if (errno == EINTR) interrupted++;
        else return 1;
    }
    printf("%f\n", (double)interrupted / CALLS);
    return 0;
}
