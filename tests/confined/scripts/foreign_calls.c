/* Calls getpid through the 32-bit or the x32 interface, and exits with 0 if that worked. */
int main(int count, char **words) {
    long result;
    if (count > 1 && words[1][0] == 'x')
        __asm__ volatile("syscall" : "=a"(result) : "a"(0x40000000L | 39) : "rcx", "r11", "memory");
    else
        __asm__ volatile("int $0x80" : "=a"(result) : "a"(20L) : "memory");
    return result <= 0;
}
