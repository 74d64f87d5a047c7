//! A started process's serving certificate. The apiserver reaches it on loopback, which no other certificate is for.

use std::{fs, net::SocketAddr, path::Path, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Sources, container::Files};
use crate::{
    cluster::pki::Authority,
    host::write_private,
    input::Manifest,
    model::{Fault, FaultContext},
};

pub const CERT_MANAGER: &str = "cert-manager.io/v1";
const OPENSHIFT_ANNOTATIONS: [&str; 2] =
    ["service.beta.openshift.io/serving-cert-secret-name", "service.alpha.openshift.io/serving-cert-secret-name"];
const CERTIFICATE: &str = "tls.crt";

pub struct Certificates {
    /// As PEM.
    pub authority: String,
    files: Files,
}

/// The Secret that cert-manager or OpenShift would issue for the object.
pub fn issued_secret(manifest: &Manifest) -> Option<String> {
    match (manifest.header.api_version(), manifest.header.kind()) {
        (CERT_MANAGER, "Certificate") => {
            Some(manifest.object().ok()?.value()["spec"]["secretName"].as_str()?.to_owned())
        }
        ("v1", "Service") => {
            let service = manifest.object().ok()?;
            OPENSHIFT_ANNOTATIONS.iter().find_map(|key| service.annotation(key)).map(str::to_owned)
        }
        _ => None,
    }
}

impl Certificates {
    pub fn new() -> Result<Self, Fault> {
        let signer = Authority::new("kubematrix controller")?;
        let (identity, authority) =
            (signer.server("controller", &["127.0.0.1", "localhost"])?, signer.identity().certificate);
        let files = [(CERTIFICATE, identity.certificate), ("tls.key", identity.key), ("ca.crt", authority.clone())];
        Ok(Self { authority, files: files.map(|(name, pem)| (name.to_owned(), pem.into_bytes())).into() })
    }

    pub fn write(&self, dir: &Path) -> Result<(), Fault> {
        fs::create_dir_all(dir).doing("make a directory for the certificates")?;
        self.files.iter().try_for_each(|(name, pem)| write_private(&dir.join(name), pem))
    }

    /// Puts the certificate into the `issued` Secrets, and in place of any that a Secret has.
    pub fn provide<'a>(&self, sources: &mut Sources, issued: impl Iterator<Item = &'a String>) {
        sources.secrets.extend(issued.map(|name| (name.clone(), self.files.clone())));
        let with_certificate = sources.secrets.values_mut().filter(|files| files.contains_key(CERTIFICATE));
        with_certificate.for_each(|files| files.extend(self.files.clone()));
    }

    /// A fault if the server at `address` has another certificate, since no call of a webhook could then succeed.
    pub async fn require_served(&self, address: SocketAddr) -> Result<(), Fault> {
        const CHECK: &str = "check a webhook's certificate";
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(self.authority.as_bytes()).doing(CHECK)?)
            .doing(CHECK)?;
        let provider = CryptoProvider::get_default().ok_or_else(|| Fault::bug("TLS is not set up"))?;
        let tls = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .doing(CHECK)?;
        let client = TlsConnector::from(Arc::new(tls.with_root_certificates(roots).with_no_client_auth()));
        let Ok(stream) = TcpStream::connect(address).await else { return Ok(()) };
        let refusal = client.connect(address.ip().into(), stream).await.err();
        match refusal.as_ref().and_then(|error| error.get_ref()?.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => Err(Fault::unavailable(
                "the process serves its webhooks with a certificate of its own, which the apiserver cannot trust here",
            )
            .remedy("have it read tls.crt and tls.key from a mounted Secret, or from `certs`")),
            _ => Ok(()),
        }
    }
}
