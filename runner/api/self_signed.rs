//! A server whose own certificate is the kubeconfig's authority. kubectl accepts it, and rustls alone does not.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{Connect, HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use kube::{Client, Config, client::ConfigExt};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tower::{BoxError, ServiceBuilder};

use crate::model::{Fault, FaultContext};

const SET_UP: &str = "set up the API client";

#[derive(Debug)]
struct SelfSignedVerifier {
    authorities: Vec<CertificateDer<'static>>,
    webpki: Arc<WebPkiServerVerifier>,
}

/// kube's own client takes no verifier, so this builds the same stack where one of the authorities names the server.
pub(super) fn client(config: Config) -> Result<Client, Fault> {
    let authorities = Vec::from_iter(config.root_cert.iter().flatten().cloned().map(CertificateDer::from));
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok();
    let is_named = |name: &ServerName<'_>| authorities.iter().any(|authority| check_name(authority, name).is_ok());
    let Some(name) = name.filter(|name| !config.accept_invalid_certs && is_named(name)) else {
        return Client::try_from(config).doing(SET_UP);
    };
    let mut tls = config.rustls_client_config().doing(SET_UP)?;
    let verifier = SelfSignedVerifier::new(authorities, tls.crypto_provider().clone())?;
    tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = &config.proxy_url else { return client_over(https.wrap_connector(tcp), &config) };
    let proxy = Matcher::builder().all(proxy.to_string()).build().intercept(&config.cluster_url);
    let Some(proxy) = proxy.filter(|proxy| proxy.uri().scheme_str() == Some("http")) else {
        return Client::try_from(config).doing(SET_UP);
    };
    let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
    client_over(https.wrap_connector(tunnel), &config)
}

fn client_over(connector: impl Connect + Clone + Send + Sync + 'static, config: &Config) -> Result<Client, Fault> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().doing(SET_UP)?)
        .layer(config.extra_headers_layer().doing(SET_UP)?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, &config.default_namespace))
}

fn check_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
}

impl SelfSignedVerifier {
    fn new(authorities: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Result<Self, Fault> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Self { authorities, webpki: webpki.doing(SET_UP)? })
    }
}

impl ServerCertVerifier for SelfSignedVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.webpki.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `Other` is for an authority's certificate in a server's place. Its dates are checked before either.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if self.authorities.iter().any(|authority| authority == certificate) =>
            {
                check_name(certificate, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(last_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn only_that_very_certificate_passes_and_only_with_its_name_and_dates() {
        crate::set_up_tls();
        let (current, expired) = (self_signed(3000), self_signed(2000));
        let provider = CryptoProvider::get_default().unwrap().clone();
        let verifier = SelfSignedVerifier::new(vec![current.clone(), expired.clone()], provider).unwrap();
        let passes = |certificate: &CertificateDer<'_>, name: &'static str| {
            let name = name.try_into().unwrap();
            verifier.verify_server_cert(certificate, &[], &name, &[], UnixTime::now()).is_ok()
        };
        assert!(passes(&current, "api.test"));
        assert!(!passes(&current, "other.test"));
        assert!(!passes(&expired, "api.test"));
        assert!(!passes(&self_signed(3000), "api.test"));
    }
}
