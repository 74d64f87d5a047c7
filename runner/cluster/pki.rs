//! Throwaway certificates.

use std::time::{Duration, SystemTime};

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use yasna::Tag;

use crate::model::{Fault, FaultContext};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MAKE: &str = "make a certificate";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self, Fault> {
        let mut params = params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        new_key().and_then(|key| CertifiedIssuer::self_signed(params, key)).map(Self).doing(MAKE)
    }

    pub fn identity(&self) -> Identity {
        Identity { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    /// `hosts` are DNS names or IP addresses.
    pub fn server(&self, name: &str, hosts: &[&str]) -> Result<Identity, Fault> {
        self.issue(params(name, hosts)?, ExtendedKeyUsagePurpose::ServerAuth, |key| Ok(key.serialize_pem()))
    }

    pub fn client(&self, user: &str, group: &str, second_group: Option<&str>) -> Result<Identity, Fault> {
        let mut params = params(user, &[])?;
        if let Some(group) = second_group {
            // rcgen keeps one value for each attribute type, so the second organization is given by its OID.
            params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), group);
        }
        params.distinguished_name.push(DnType::OrganizationName, group);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth, as_sec1)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
        write_key: fn(&KeyPair) -> Result<String, Fault>,
    ) -> Result<Identity, Fault> {
        params.extended_key_usages = vec![purpose];
        // Python 3.13 and later refuse a certificate without this extension.
        params.use_authority_key_identifier_extension = true;
        let key = new_key().doing(MAKE)?;
        Ok(Identity { certificate: params.signed_by(&key, &self.0).doing(MAKE)?.pem(), key: write_key(&key)? })
    }
}

/// A private key and its public key, as PEM.
pub fn key_pair() -> Result<(String, String), Fault> {
    new_key().map(|key| (key.serialize_pem(), key.public_key_pem())).doing("make a key")
}

/// An old apiserver checks a client's certificate on each request, and is many times slower on any other curve.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

/// Encodes `key` as `EC PRIVATE KEY`, which k3s writes too. fabric8 takes any key in PKCS#8 for an RSA key.
fn as_sec1(key: &KeyPair) -> Result<String, Fault> {
    let fields =
        |der: &[u8]| yasna::parse_der(der, |sequence| sequence.collect_sequence_of(|field| field.read_der())).ok();
    let convert = || {
        let [_, algorithm, inner] = &fields(key.serialized_der())?[..] else { return None };
        let [_, curve] = &fields(algorithm)?[..] else { return None };
        let inner = yasna::parse_der(inner, |octets| octets.read_bytes()).ok()?;
        let [version, private, public] = &fields(&inner)?[..] else { return None };
        // PKCS#8 names the curve outside the key, and SEC1 inside.
        let curve =
            yasna::construct_der(|writer| writer.write_tagged(Tag::context(0), |tagged| tagged.write_der(curve)));
        let fields = [version, private, &curve, public];
        Some(yasna::construct_der(|writer| {
            writer.write_sequence(|all| fields.iter().for_each(|field| all.next().write_der(field)))
        }))
    };
    let der = convert().ok_or_else(|| Fault::bug("a new key is not in PKCS#8"))?;
    Ok(pem::encode_config(&Pem::new("EC PRIVATE KEY", der), EncodeConfig::new().set_line_ending(LineEnding::LF)))
}

fn params(name: &str, hosts: &[&str]) -> Result<CertificateParams, Fault> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).doing(MAKE)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + 365 * DAY).into();
    Ok(params)
}
