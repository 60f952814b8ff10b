//! Finds PostgreSQL's programs, and runs them as a user that they accept.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use nix::unistd::{User, geteuid};

const HOW_TO_INSTALL: &str = "Install them (Debian, Ubuntu: `apt-get install postgresql`; Fedora: `dnf install postgresql-server`; \
    macOS: `brew install postgresql`), name their folder in SLUICE_POSTGRES_BIN, or set DATABASE_URL to use another server";

/// The user that runs PostgreSQL. None means Sluice's own user. Another uid and gid are used if that is root, since
/// PostgreSQL refuses to run as root.
#[derive(Debug, Clone, Copy)]
pub struct Account(Option<(u32, u32)>);

impl Account {
    pub fn for_postgres() -> anyhow::Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self(None));
        }
        let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
        let user = user
            .with_context(|| format!("there is no `postgres` user to run PostgreSQL's programs. {HOW_TO_INSTALL}"))?;
        Ok(Self(Some((user.uid.as_raw(), user.gid.as_raw()))))
    }

    pub fn uid(self) -> u32 {
        self.0.map_or_else(|| geteuid().as_raw(), |(uid, _)| uid)
    }

    pub fn command(self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        // The environment is cleared, since it holds Sluice's secrets and PG* variables meant for another server.
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        // Without a locale, macOS starts a thread to look one up, and PostgreSQL then refuses to run.
        command.env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        if let Some((uid, gid)) = self.0 {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Whether the account can enter `folder`. This is tested by trying, since modes, ACLs and mounts all affect it.
    pub fn can_enter(self, folder: &Path) -> bool {
        self.0.is_none()
            || self
                .command("/bin/sh")
                .args(["-c", ":"])
                .current_dir(folder)
                .status()
                .is_ok_and(|status| status.success())
    }

    pub fn create_private_folder(self, folder: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(folder)?;
        self.0.map_or(Ok(()), |(uid, gid)| chown(folder, Some(uid), Some(gid)))
    }
}

#[derive(Debug, Clone)]
pub struct Programs {
    folder: PathBuf,
    pub account: Account,
}

impl Programs {
    /// Finds the programs of the version `major`, which created an existing cluster, or else of the newest version.
    pub fn find(configured: Option<&Path>, major: Option<&str>, account: Account) -> anyhow::Result<Self> {
        let folders = configured.map_or_else(usual_folders, |folder| vec![folder.to_owned()]);
        let complete = folders.into_iter().filter(|folder| folder.join("initdb").is_file());
        let installed = complete.filter_map(|folder| {
            let programs = Self { folder: std::path::absolute(folder).ok()?, account };
            Some((programs.major_version()?, programs))
        });
        let fitting = installed.filter(|(version, _)| major.is_none_or(|major| version.to_string() == major));
        fitting.max_by_key(|(version, _)| *version).map(|(_, programs)| programs).with_context(|| match major {
            Some(major) => {
                format!("the database was made by PostgreSQL {major}, whose programs were not found; `sluice backup` needs them too, before `sluice restore` can move it to a newer version. {HOW_TO_INSTALL}")
            }
            None => format!("PostgreSQL's server programs were not found. {HOW_TO_INSTALL}"),
        })
    }

    pub fn command(&self, name: &str) -> Command {
        self.account.command(self.folder.join(name))
    }

    /// Parses the version from output such as `postgres (PostgreSQL) 15.18 (Debian …)`. Returns None if that fails, or
    /// if the account may not run the program.
    fn major_version(&self) -> Option<u32> {
        let output = self.command("postgres").arg("--version").output().ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
    }
}

/// The folders in `PATH`, and those in which package managers install versions side by side.
fn usual_folders() -> Vec<PathBuf> {
    const VERSIONED_INSTALLS: [(&str, &str); 4] = [
        ("/usr/lib/postgresql", ""),
        ("/usr", "pgsql-"),
        ("/opt/homebrew/opt", "postgresql"),
        ("/usr/local/opt", "postgresql"),
    ];
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    for (parent, prefix) in VERSIONED_INSTALLS {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let versions = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        folders.extend(versions.map(|entry| entry.path().join("bin")));
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_run_in_the_c_locale() {
        let environment = Account(None).command("env").output().unwrap().stdout;
        assert!(String::from_utf8(environment).unwrap().lines().any(|line| line == "LC_ALL=C"));
    }
}
