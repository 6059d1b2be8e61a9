#include "holders.h"

#include "common/sync.h"

/* A fork waits for the slow connections first, so that loads go on meanwhile. */
typedef enum fork_stage { NO_FORK, CLOSING_SLOW, CLOSING_ALL } fork_stage;

/* For each stage. The reader may be in a callback that waits for the thread that forks. */
#define FORK_PATIENCE KW_SECONDS(5)

static pthread_once_t once = PTHREAD_ONCE_INIT;
/* The locks are taken in this order. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static kw_monitor monitor; /* over the list, the stage, and the holders' fields */
static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static kw_sqlite_holder *holders;
static fork_stage stage;
static bool inherited_state; /* this is a child, and a connection was in use at the fork */

static bool is_same_file(const kw_sqlite_holder *one, const kw_sqlite_holder *other) {
    return one->inode == other->inode && one->device == other->device;
}

static bool hinders_fork(const kw_sqlite_holder *holder) {
    return stage == CLOSING_ALL || (stage == CLOSING_SLOW && holder->slow);
}

static void close_unwanted(void) {
    for (kw_sqlite_holder **link = &holders; *link != NULL;) {
        kw_sqlite_holder *holder = *link;
        if (holder->unwanted && !holder->busy) {
            holder->close(holder);
            holder->listed = false;
            *link = holder->next;
        } else {
            link = &holder->next;
        }
    }
    kw_monitor_notify(&monitor);
}

/* A callback may fork, and must not wait for the connection that it was called from. */
static bool close_for_fork(void) {
    bool done = true;
    for (kw_sqlite_holder *holder = holders; holder != NULL; holder = holder->next) {
        if (hinders_fork(holder)) {
            holder->unwanted = true;
            done &= !holder->busy || pthread_equal(holder->user, pthread_self());
        }
    }
    close_unwanted();
    return done;
}

/* Closing in the child instead could deadlock, on a mutex of SQLite that another thread held. */
static void before_fork(void) {
    kw_lock(&fork_lock);
    kw_lock(&monitor.lock);
    while (stage < CLOSING_ALL) {
        stage++;
        const kw_instant deadline = kw_now() + FORK_PATIENCE;
        while (!close_for_fork() && kw_monitor_wait(&monitor, deadline)) {
        }
    }
    kw_lock(&process_lock);
}

static void after_fork(void) {
    stage = NO_FORK;
    kw_unlock(&process_lock);
    kw_monitor_notify(&monitor);
    kw_unlock(&monitor.lock);
    kw_unlock(&fork_lock);
}

static void after_fork_in_child(void) {
    kw_cond_init(&monitor.changed); /* its waiters stayed in the parent */
    for (kw_sqlite_holder **link = &holders; *link != NULL;) {
        if (pthread_equal((*link)->user, pthread_self())) {
            link = &(*link)->next;
        } else { /* it may be on the stack of a thread that is gone, which will be used again */
            inherited_state = true;
            *link = (*link)->next;
        }
    }
    after_fork();
}

static void set_up(void) {
    kw_monitor_init(&monitor);
    (void)pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static void lock_holders(void) {
    (void)pthread_once(&once, set_up);
    kw_lock(&monitor.lock);
}

/* KW_ERR_TIMEOUT if the newcomer has to wait. */
static kw_status admit(const kw_sqlite_holder *newcomer) {
    kw_status status = hinders_fork(newcomer) ? KW_ERR_TIMEOUT : KW_OK;
    for (const kw_sqlite_holder *holder = holders; holder != NULL; holder = holder->next) {
        if (holder->replaced && is_same_file(holder, newcomer)) {
            status = KW_ERR_TIMEOUT;
        }
    }
    return inherited_state ? KW_ERR_MISUSE : status;
}

kw_status kw_sqlite_holder_begin(kw_sqlite_holder *holder, const struct stat *file,
                                 kw_instant deadline) {
    lock_holders();
    holder->device = file->st_dev;
    holder->inode = file->st_ino;
    while (admit(holder) == KW_ERR_TIMEOUT && kw_monitor_wait(&monitor, deadline)) {
    }
    const kw_status status = admit(holder);
    if (status == KW_OK) {
        holder->unwanted = holder->replaced = holder->has_read = false;
        holder->listed = holder->busy = true;
        holder->user = pthread_self();
        holder->next = holders;
        holders = holder;
    }
    kw_unlock(&monitor.lock);
    return status;
}

bool kw_sqlite_holder_resume(kw_sqlite_holder *holder) {
    lock_holders();
    const bool open = holder->busy = holder->listed;
    holder->user = pthread_self();
    kw_unlock(&monitor.lock);
    return open;
}

void kw_sqlite_holder_pause(kw_sqlite_holder *holder) {
    lock_holders();
    holder->busy = false;
    if (holder->unwanted) {
        close_unwanted();
    }
    kw_unlock(&monitor.lock);
}

void kw_sqlite_holder_end(kw_sqlite_holder *holder) {
    holder->unwanted = true;
    kw_sqlite_holder_pause(holder);
}

bool kw_sqlite_holder_note_shm(kw_sqlite_holder *holder, ino_t shm_inode) {
    if (holder->has_read) { /* it agreed with the others then, and only its owner writes these */
        return holder->shm_inode == shm_inode;
    }
    lock_holders();
    holder->has_read = true;
    holder->shm_inode = shm_inode;
    bool agreed = true;
    for (const kw_sqlite_holder *other = holders; other != NULL; other = other->next) {
        agreed &= !is_same_file(other, holder) || !other->has_read || other->shm_inode == shm_inode;
    }
    agreed &= !holder->replaced;
    kw_unlock(&monitor.lock);
    return agreed;
}

void kw_sqlite_holder_replace_all(kw_sqlite_holder *holder) {
    lock_holders();
    for (kw_sqlite_holder *other = holders; other != NULL; other = other->next) {
        if (is_same_file(other, holder)) {
            other->unwanted = other->replaced = true;
        }
    }
    close_unwanted();
    kw_unlock(&monitor.lock);
}

bool kw_sqlite_holder_is_alone(const kw_sqlite_holder *holder) {
    lock_holders();
    bool alone = true;
    for (const kw_sqlite_holder *other = holders; other != NULL; other = other->next) {
        alone &= other == holder || !is_same_file(other, holder);
    }
    kw_unlock(&monitor.lock);
    return alone;
}

void kw_sqlite_lock_process(void) {
    (void)pthread_once(&once, set_up);
    kw_lock(&process_lock);
}

void kw_sqlite_unlock_process(void) {
    kw_unlock(&process_lock);
}
