/*
 * The few declarations of Slurm's that the plugin uses. bindgen reads this file.
 *
 * They are the same in every release from 22.05 to 26.05, so the build needs no Slurm, and one
 * plugin file serves them all. No structure of Slurm's is looked into but spank_option.
 */
#ifndef AZBURST_SPANK_H
#define AZBURST_SPANK_H

/* SPANK, as spank(8) documents it. */

typedef struct spank_handle *spank_t;

enum spank_context { S_CTX_LOCAL = 1, S_CTX_REMOTE = 2, S_CTX_ALLOCATOR = 3 };

enum spank_item { S_JOB_UID = 0, S_JOB_ID = 2, S_JOB_STEPID = 3, S_JOB_ARGV = 9 };

struct spank_option {
	const char *name;
	const char *arginfo;
	const char *usage;
	int has_arg;
	int val;
	int (*cb)(int val, const char *argument, int remote);
};

enum spank_context spank_context(void);
int spank_option_register(spank_t spank, struct spank_option *option);
int spank_get_item(spank_t spank, enum spank_item item, ...);
int spank_unsetenv(spank_t spank, const char *name);
int spank_getenv(spank_t spank, const char *name, char *buffer, int size);
int spank_setenv(spank_t spank, const char *name, const char *value, int overwrite);

void slurm_error(const char *format, ...);
void slurm_spank_log(const char *format, ...);
void slurm_info(const char *format, ...);
void slurm_verbose(const char *format, ...);

long slurm_api_version(void);

/*
 * Internal to Slurm, and called only under a release in SlurmRelease::KNOWN. SPANK itself tells a
 * plugin in sbatch nothing about the job. These give the options after Slurm has merged them.
 */

typedef struct slurm_options slurm_opt_t;

char *slurm_option_get(slurm_opt_t *options, const char *name);
_Bool slurm_option_isset(slurm_opt_t *options, const char *name);
int slurm_option_set(slurm_opt_t *options, const char *name, const char *value, _Bool early);
void slurm_xfree(void **allocation);

#endif
