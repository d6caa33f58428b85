"""Make and load the serving certificate."""

import ssl
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import IPv4Address

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from migwarden import names

HOST = names.SERVICE_HOST
LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class KeyPair:
    """A certificate, its key and its CA, as PEM. Each has its own CA, whose key is dropped after signing."""

    certificate: bytes
    key: bytes
    authority: bytes

    @property
    def expires(self) -> datetime:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc

    def context(self) -> ssl.SSLContext:
        """Always a new one, since loading a bad pair breaks a context for good. Raises ssl.SSLError."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.certificate + b"\n" + self.key)
            file.flush()
            context.load_cert_chain(file.name, password=b"")
        return context

    def is_usable(self, now: datetime) -> bool:
        try:
            self.context()
            certificate = x509.load_pem_x509_certificate(self.certificate)
            certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(self.authority))
        except (ssl.SSLError, ValueError, TypeError, InvalidSignature):
            return False
        return now < self.expires


def generate(now: datetime, host: str | IPv4Address = HOST, *, is_client: bool = False) -> KeyPair:
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # Two CAs are trusted during a renewal, so each has a name of its own.
    issuer = _name(f"{names.SERVICE} CA {x509.random_serial_number():x}"[:32])
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())

    def signed(subject: x509.Name, public: ec.EllipticCurvePublicKey, *more: x509.ExtensionType) -> bytes:
        ca, serial = subject is issuer, x509.random_serial_number()
        builder = x509.CertificateBuilder(issuer, subject, public, serial, now - _CLOCK_SKEW, now + LIFETIME)
        usage = x509.KeyUsage(True, False, False, False, False, ca, False, False, False)
        for critical in (x509.BasicConstraints(ca=ca, path_length=0 if ca else None), usage):
            builder = builder.add_extension(critical, critical=True)
        for extension in (x509.SubjectKeyIdentifier.from_public_key(public), issuer_key, *more):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(_PEM)

    address = x509.SubjectAlternativeName([x509.DNSName(host) if isinstance(host, str) else x509.IPAddress(host)])
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, *([ExtendedKeyUsageOID.CLIENT_AUTH] if is_client else [])]
    certificate = signed(_name(str(host)), key.public_key(), address, x509.ExtendedKeyUsage(purposes))
    # The only format in which kube-apiserver takes an EC key for checking tokens, as a sandbox's does.
    private = key.private_bytes(_PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    return KeyPair(certificate, private, signed(issuer, authority_key.public_key()))


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
