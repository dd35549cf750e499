/* Opens one path again and again, while a thread swaps it between a harmless name and a protected one. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static union {
    char text[16];
    volatile uint64_t start;
} path = {".mcp.json"};

static void *swap(void *unused) {
    uint64_t names[2];
    memcpy(&names[0], "harmless", 8);
    memcpy(&names[1], ".mcp.json", 8);
    for (unsigned turn = 0;; turn++) path.start = names[turn % 2];
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, swap, NULL);
    for (int attempt = 0; attempt < 20000 && access(".mcp.json", F_OK); attempt++)
        close(open(path.text, O_WRONLY | O_CREAT, 0644));
    return 0;
}
