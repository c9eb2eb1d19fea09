//! Users and groups as the C library's name service has them, and acting on files as one of them.
//!
//! A lookup that fails, as when LDAP is down, is an error. `None` means that there is no such name.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub dir: PathBuf,
    pub shell: PathBuf,
}

impl User {
    pub fn from_name(name: &str) -> io::Result<Option<Self>> {
        match CString::new(name) {
            // SAFETY: the name outlives the call.
            Ok(name) => unsafe { look_up(libc::getpwnam_r, name.as_ptr(), Self::read) },
            Err(_) => Ok(None),
        }
    }

    pub fn from_uid(uid: u32) -> io::Result<Option<Self>> {
        // SAFETY: any number is a valid key.
        unsafe { look_up(libc::getpwuid_r, uid, Self::read) }
    }

    unsafe fn read(entry: &libc::passwd) -> Self {
        let fields = [entry.pw_name, entry.pw_dir, entry.pw_shell];
        // SAFETY: `look_up` passes an entry whose strings are still there.
        let [name, dir, shell] = fields.map(|field| unsafe { text(field) });
        Self {
            name: name.to_string_lossy().into_owned(),
            uid: entry.pw_uid,
            gid: entry.pw_gid,
            dir: dir.into(),
            shell: shell.into(),
        }
    }

    /// Every group that the user is in, the primary one included.
    pub fn groups(&self) -> io::Result<Vec<u32>> {
        let name = CString::new(self.name.as_str())?;
        // Linux allows no more.
        let mut count = 65536;
        let mut gids = vec![0; count as usize];
        // SAFETY: the list has room for `count` groups.
        if unsafe { libc::getgrouplist(name.as_ptr(), self.gid, gids.as_mut_ptr(), &mut count) } < 0
        {
            return Err(io::Error::other("the user is in too many groups"));
        }
        gids.truncate(count as usize);
        Ok(gids)
    }
}

pub fn group_name(gid: u32) -> io::Result<Option<String>> {
    // SAFETY: any number is a valid key, and the name is copied while it is still there.
    unsafe {
        look_up(libc::getgrgid_r, gid, |entry| {
            text(entry.gr_name).to_string_lossy().into_owned()
        })
    }
}

/// The real uid of this process.
pub fn own_uid() -> u32 {
    rustix::process::getuid().as_raw()
}

pub fn effective_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Works on files with the rights of `uid`, and of `gid` if given. Only this thread changes.
pub fn with_file_rights<T>(uid: u32, gid: Option<u32>, work: impl FnOnce() -> T) -> T {
    // SAFETY: these calls touch no memory. Each returns the id that it replaced.
    let swap = |uid, gid: Option<u32>| unsafe {
        let gid = gid.map(|gid| libc::setfsgid(gid).cast_unsigned());
        (libc::setfsuid(uid).cast_unsigned(), gid)
    };
    let (uid, gid) = swap(uid, gid);
    let done = work();
    swap(uid, gid);
    done
}

/// `call` must be `getpwnam_r` or one like it, and `key` valid for it.
unsafe fn look_up<Key: Copy, Entry, T>(
    call: unsafe extern "C" fn(Key, *mut Entry, *mut c_char, usize, *mut *mut Entry) -> c_int,
    key: Key,
    read: unsafe fn(&Entry) -> T,
) -> io::Result<Option<T>> {
    let mut size = 1 << 12;
    loop {
        let (mut entry, mut strings) = (MaybeUninit::uninit(), vec![0; size]);
        let (place, mut found) = (entry.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: there is room for one entry, and for `size` bytes of its strings.
        match unsafe { call(key, place, strings.as_mut_ptr(), size, &mut found) } {
            // SAFETY: `found` is null, or is `entry` filled in with pointers into `strings`.
            0 => return Ok(unsafe { found.as_ref().map(|entry| read(entry)) }),
            libc::ERANGE if size < 1 << 26 => size *= 4,
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// `field` must be null, or a C string that outlives the result.
unsafe fn text<'a>(field: *const c_char) -> &'a OsStr {
    // SAFETY: the caller has promised that.
    let field = (!field.is_null()).then(|| unsafe { CStr::from_ptr(field) });
    OsStr::from_bytes(field.unwrap_or_default().to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_found_by_name_and_by_number_with_its_group() {
        let root = User::from_name("root").unwrap().unwrap();
        assert_eq!((root.uid, root.gid), (0, 0));
        assert!(root.dir.is_absolute() && root.shell.is_absolute());
        assert!(root.groups().unwrap().contains(&0));
        assert_eq!(User::from_uid(0).unwrap().unwrap().name, "root");
        assert_eq!(group_name(0).unwrap().unwrap(), "root");
    }

    #[test]
    fn a_name_that_nobody_has_is_not_an_error() {
        assert!(User::from_name("no-such-user").unwrap().is_none());
        assert!(User::from_name("ro\0ot").unwrap().is_none());
        assert!(group_name(3_999_999_999).unwrap().is_none());
    }

    #[test]
    fn a_failed_lookup_is_an_error_and_a_long_entry_gets_more_room() {
        extern "C" fn fails(
            needed: usize,
            _: *mut (),
            _: *mut c_char,
            size: usize,
            _: *mut *mut (),
        ) -> c_int {
            if size < needed {
                libc::ERANGE
            } else {
                libc::EIO
            }
        }
        for (needed, code) in [(1 << 20, libc::EIO), (usize::MAX, libc::ERANGE)] {
            // SAFETY: `fails` touches no memory.
            let error = unsafe { look_up(fails, needed, |_| ()) }.unwrap_err();
            assert_eq!(error.raw_os_error(), Some(code));
        }
    }
}
