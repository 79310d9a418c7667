use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use config::{Home, Running, files};
use secrecy::ExposeSecret;
use tempfile::TempDir;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_token_is_generated_once_and_kept_private() {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path().join("new"));
    let tokens = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| home.stored_token().unwrap())).map(|thread| thread.join().unwrap())
    });
    assert!(tokens.iter().all(|token| token.expose_secret() == tokens[0].expose_secret()));
    assert_ne!(tokens[0].expose_secret(), Home::at(folder.path()).stored_token().unwrap().expose_secret());
    assert_eq!((mode(&home.token_file()), mode(home.folder())), (0o600, 0o700));
    fs::write(home.token_file(), "\n").unwrap();
    assert!(home.stored_token().unwrap_err().to_string().contains("holds no token"));
}

#[test]
fn a_draining_gateway_leaves_its_successors_file() {
    let folder = TempDir::new().unwrap();
    let home = Home::at(folder.path());
    let [old, new] = [1, 2].map(|pid| Running { pid, url: "http://127.0.0.1:1".into(), token: "t".into() });
    old.write(&home).unwrap();
    new.write(&home).unwrap();
    old.remove(&home).unwrap();
    assert_eq!((Running::read(&home).unwrap(), mode(&home.running_file())), (Some(new.clone()), 0o600));
    new.remove(&home).unwrap();
    assert_eq!(Running::read(&home).unwrap(), None);
}

#[test]
fn replacing_a_file_keeps_its_link_and_mode() {
    let folder = TempDir::new().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    symlink("real", &link).unwrap();
    files::replace(&link, "first").unwrap();
    assert_eq!(mode(&real), 0o600);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o644)).unwrap();
    files::replace(&link, "second").unwrap();
    assert_eq!((fs::read_to_string(&real).unwrap().as_str(), mode(&real), link.is_symlink()), ("second", 0o644, true));
}
