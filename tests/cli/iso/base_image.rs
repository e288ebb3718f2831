//! Generates small ISO 9660 images with the layout of a CoreOS live ISO. The unit tests of
//! `store/live_iso` include this file too.

use std::collections::BTreeMap;

use serde_json::json;

const SECTOR_BYTES: usize = 2048;
const ROOT_SECTOR: usize = 18;
pub(crate) const DEFAULT_KERNEL_ARGUMENTS: &str = "coreos.liveiso=rhcos-test ignition.firstboot";

pub(crate) struct BaseImage {
    /// By path, in upper case and with at most three characters of an extension.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Default for BaseImage {
    /// An x86-64 image with areas of the released sizes.
    fn default() -> Self {
        Self::with_area_sizes(256 << 10, 1139)
    }
}

impl BaseImage {
    pub(crate) fn with_area_sizes(initrd_bytes: usize, argument_bytes: usize) -> Self {
        let area = format!("{:#<argument_bytes$}", format!("{DEFAULT_KERNEL_ARGUMENTS}\n"));
        let locations = json!([
            {"path": "EFI/redhat/grub.cfg", "offset": "linux ".len()},
            {"path": "isolinux/isolinux.cfg", "offset": "append ".len(), "end": "\n", "pad": "#"},
        ]);
        let arguments = json!({"default": DEFAULT_KERNEL_ARGUMENTS, "size": argument_bytes, "files": locations});
        let features = json!({"installer-config": true, "live-initrd-network": true});
        let files = [
            ("COREOS/FEATURES.JSO", features.to_string().into_bytes()),
            ("COREOS/IGNINFO.JSO", json!({"file": "images/ignition.img"}).to_string().into_bytes()),
            ("COREOS/KARGS.JSO", arguments.to_string().into_bytes()),
            ("EFI/REDHAT/GRUB.CFG", format!("linux {area}\nboot\n").into_bytes()),
            ("IMAGES/EFIBOOT.IMG", b"efiboot".to_vec()),
            ("IMAGES/IGNITION.IMG", vec![0; initrd_bytes]),
            ("IMAGES/PXEBOOT/ROOTFS.IMG", (0..1024_u32).flat_map(u32::to_le_bytes).collect()),
            ("ISOLINUX/ISOLINUX.BIN", b"isolinux".to_vec()),
            ("ISOLINUX/ISOLINUX.CFG", format!("append {area}\n").into_bytes()),
        ];
        Self { files: files.map(|(path, content)| (path.to_owned(), content)).into() }
    }

    pub(crate) fn build(&self) -> Vec<u8> {
        let mut image = vec![0; ROOT_SECTOR * SECTOR_BYTES];
        let files: Vec<_> =
            self.files.iter().map(|(path, content)| (&path[..], &content[..])).collect();
        append_directory(&mut image, &files, ROOT_SECTOR);
        let sector_count = image.len() / SECTOR_BYTES;
        let root_record = encode_record(b"\0", ROOT_SECTOR, SECTOR_BYTES, true);
        let descriptor_fields = [
            (0, b"\x01CD001\x01".to_vec()),
            (8, format!("{:32}{:32}", "LINUX", "rhcos-test").into_bytes()),
            (80, encode_both_endian(sector_count)),
            (128, vec![0, 8, 8, 0]),
            (156, root_record),
            (SECTOR_BYTES, b"\xffCD001\x01".to_vec()),
        ];
        for (offset, bytes) in descriptor_fields {
            image[16 * SECTOR_BYTES + offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        image
    }
}

/// Appends a directory of one sector, then its content. `files` is sorted by path.
fn append_directory(image: &mut Vec<u8>, files: &[(&str, &[u8])], parent_sector: usize) {
    let start = image.len();
    let sector = start / SECTOR_BYTES;
    image.resize(start + SECTOR_BYTES, 0);
    let mut records = encode_record(b"\0", sector, SECTOR_BYTES, true);
    records.extend(encode_record(b"\x01", parent_sector, SECTOR_BYTES, true));
    for entry in files.chunk_by(|left, right| left.0.split('/').next() == right.0.split('/').next())
    {
        let entry_sector = image.len() / SECTOR_BYTES;
        let (path, content) = entry[0];
        if let Some((name, _)) = path.split_once('/') {
            let children: Vec<_> =
                entry.iter().map(|(path, content)| (&path[name.len() + 1..], *content)).collect();
            append_directory(image, &children, sector);
            records.extend(encode_record(name.as_bytes(), entry_sector, SECTOR_BYTES, true));
        } else {
            image.extend(content);
            image.resize(image.len().next_multiple_of(SECTOR_BYTES), 0);
            let name = format!("{path};1");
            records.extend(encode_record(name.as_bytes(), entry_sector, content.len(), false));
        }
    }
    image[start..][..records.len()].copy_from_slice(&records);
}

fn encode_record(name: &[u8], sector: usize, length: usize, is_directory: bool) -> Vec<u8> {
    let record_length = (33 + name.len()).next_multiple_of(2);
    let mut record = vec![record_length as u8, 0];
    record.extend(encode_both_endian(sector));
    record.extend(encode_both_endian(length));
    record.resize(25, 0);
    record.extend([if is_directory { 2 } else { 0 }, 0, 0, 1, 0, 0, 1, name.len() as u8]);
    record.extend(name);
    record.resize(record_length, 0);
    record
}

fn encode_both_endian(value: usize) -> Vec<u8> {
    let value = u32::try_from(value).unwrap();
    [value.to_le_bytes(), value.to_be_bytes()].concat()
}
