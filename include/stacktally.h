#ifndef STACKTALLY_H
#define STACKTALLY_H

#define STACKTALLY_VERSION "0.1.0"

#endif
