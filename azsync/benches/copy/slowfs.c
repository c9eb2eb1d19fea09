// Shows a folder through FUSE and answers each request 1 ms late, as a file server would:
// slowfs FOLDER MOUNTPOINT
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fuse.h>
#include <fuse_lowlevel.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { THREADS = 96, DELAY_MICROSECONDS = 1000 };
typedef struct fuse_file_info Open;

// The process works in FOLDER, and FUSE's paths start with a slash.
static const char *here(const char *path) { return path[1] ? path + 1 : "."; }
static int result(long value) { return value < 0 ? -errno : (int)value; }

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->use_ino = config->hard_remove = config->nullpath_ok = 1;
    connection->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_AUTO_INVAL_DATA);
    return NULL;
}
static int on_getattr(const char *path, struct stat *found, Open *open) {
    return result(open ? fstat(open->fh, found) : lstat(here(path), found));
}
static int on_readlink(const char *path, char *target, size_t room) {
    int length = result(readlink(here(path), target, room - 1));
    return length < 0 ? length : (target[length] = 0);
}
static int on_mkdir(const char *path, mode_t mode) { return result(mkdir(here(path), mode)); }
static int on_unlink(const char *path) { return result(unlink(here(path))); }
static int on_rmdir(const char *path) { return result(rmdir(here(path))); }
static int on_symlink(const char *target, const char *path) { return result(symlink(target, here(path))); }
static int on_link(const char *from, const char *to) { return result(link(here(from), here(to))); }
// NFS has no flags for a rename.
static int on_rename(const char *from, const char *to, unsigned flags) {
    return flags ? -EINVAL : result(rename(here(from), here(to)));
}
static int on_chmod(const char *path, mode_t mode, Open *open) {
    return result(open ? fchmod(open->fh, mode) : chmod(here(path), mode));
}
static int on_chown(const char *path, uid_t user, gid_t group, Open *open) {
    return result(open ? fchown(open->fh, user, group) : lchown(here(path), user, group));
}
static int on_truncate(const char *path, off_t size, Open *open) {
    return result(open ? ftruncate(open->fh, size) : truncate(here(path), size));
}
static int on_utimens(const char *path, const struct timespec times[2], Open *open) {
    return result(open ? futimens(open->fh, times) : utimensat(AT_FDCWD, here(path), times, AT_SYMLINK_NOFOLLOW));
}
static int on_create(const char *path, mode_t mode, Open *opened) {
    int fd = result(open(here(path), opened->flags, mode));
    opened->fh = fd;
    return fd < 0 ? fd : 0;
}
static int on_open(const char *path, Open *opened) { return on_create(path, 0, opened); }
static int on_read(const char *path, char *bytes, size_t size, off_t at, Open *open) {
    return result(pread(open->fh, bytes, size, at));
}
static int on_write(const char *path, const char *bytes, size_t size, off_t at, Open *open) {
    return result(pwrite(open->fh, bytes, size, at));
}
static int on_fsync(const char *path, int data_only, Open *open) { return result(fsync(open->fh)); }
static int on_release(const char *path, Open *open) { return result(close(open->fh)); }
static int on_readdir(const char *path, void *listing, fuse_fill_dir_t add, off_t at, Open *open,
                      enum fuse_readdir_flags flags) {
    DIR *folder = fdopendir(openat(open->fh, ".", O_DIRECTORY));
    if (!folder) return -errno;
    for (struct dirent *entry; (entry = readdir(folder));)
        add(listing, entry->d_name, &(struct stat){.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)}, 0, 0);
    return result(closedir(folder));
}

static const struct fuse_operations OPERATIONS = {
    .init = on_init, .getattr = on_getattr, .readlink = on_readlink, .mkdir = on_mkdir, .unlink = on_unlink,
    .rmdir = on_rmdir, .symlink = on_symlink, .link = on_link, .rename = on_rename, .chmod = on_chmod,
    .chown = on_chown, .truncate = on_truncate, .utimens = on_utimens, .create = on_create, .open = on_open,
    .read = on_read, .write = on_write, .fsync = on_fsync, .release = on_release, .opendir = on_open,
    .readdir = on_readdir, .fsyncdir = on_fsync, .releasedir = on_release,
};

static void *answer(void *session) {
    struct fuse_buf request = {0};
    for (int got; (got = fuse_session_receive_buf(session, &request)) > 0 || got == -EINTR;) {
        usleep(DELAY_MICROSECONDS);
        if (got > 0) fuse_session_process_buf(session, &request);
    }
    return NULL;
}

int main(int count, char **words) {
    struct fuse_args name_only = FUSE_ARGS_INIT(1, words);
    struct fuse *fuse = fuse_new(&name_only, &OPERATIONS, sizeof OPERATIONS, NULL);
    if (count != 3 || !fuse || fuse_mount(fuse, words[2]) || fuse_daemonize(0) || chdir(words[1])) return 1;
    umask(0);
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_t thread;
    for (int n = 1; n < THREADS; n++) pthread_create(&thread, NULL, answer, fuse_get_session(fuse));
    answer(fuse_get_session(fuse));
}
