# It goes by dates alone, and calls the compiler by its full path.
CC = /usr/bin/gcc
FOLDERS = . deps ../common ../vendor
CFLAGS = -fPIC $(addprefix -I,$(FOLDERS) $(OUTSIDE) $(INCLUDE))

demo.so: $(patsubst %.c,%.o,$(wildcard $(addsuffix /*.c,$(FOLDERS))))
	$(CC) -shared $^ -o $@

demo.o: | generated.h

.PHONY: generated.h
generated.h:
	$(PYTHON) generate.py $@
