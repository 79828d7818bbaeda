"""The program that stands for a policy object: it passes each line to the calling script, and the answer back."""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        answers = connection.makefile("rb")
        for message in sys.stdin.buffer:
            connection.sendall(message)
            answer = answers.readline()
            if not answer:
                sys.exit(1)
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()
