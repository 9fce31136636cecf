"""This module has the credentials of the rows that sign in. They guard nothing else."""
import base64

# htpasswd -nbB -C 10 made this line.
USERS = "ann:$2y$10$pdf6lEztgmjMeQacrbblu.EDFgV2OEA6bPcjpn5s/8R47St/oaSIe\n"
PASSWORD = "Authorization: Basic " + base64.b64encode(b"ann:correct horse battery").decode()

# PyJWT signed this token with RS256, and the private key was then discarded. It expires in 2100.
ISSUER = "https://id.example.com"
TOKEN = (
    "Authorization: Bearer "
    "eyJhbGciOiJSUzI1NiIsImtpZCI6ImJlbmNoIiwidHlwIjoiSldUIn0.eyJpc3MiOiJodHRwczovL2lkLmV4YW1wbG"
    "UuY29tIiwiYXVkIjoic2hvcCIsInN1YiI6IjI0ODI4OTc2MTAwMSIsInNjb3BlIjoib3BlbmlkIHByb2ZpbGUgb3Jk"
    "ZXJzIiwiZW1haWwiOiJhbm5AZXhhbXBsZS5jb20iLCJpYXQiOjE3MDAwMDAwMDAsImV4cCI6NDEwMjQ0NDgwMCwian"
    "RpIjoiM2Y4ZTFjNTItN2IwZC00YTZlLTljNDEtZDI1YjhhN2Y2ZTAzIn0.YOQJ56IUoqwPOsn2EgBCk5lgbUc_508v"
    "dhnyDIY-3LbHAnKXAngCkRW5cl26JVD3zJJ_0eFK74W75T77jmvjqcGvhrDYGACKA05l1X-oQTyTkaJBzHN7siMfSR"
    "esgWcqKmqXr9pACasn3WD_Jhs6A4-fcZ7asPy1PmyJV-LwIWIYQcR-BN1xw5qKjSAbyy78L9bnfAX8D0gygjhLKJfw"
    "7cGNzhTCgslZI2PupC5eIDoNGIOgpUORvlTxCi3l8PmOukwoxHD7zioJ1YmY5xKH_DBkQxnbSBktmPbZPNP4Bn1JfD"
    "t4XVUHItZv_fW0sySHxdutGGtq3kX1xcefaXw8AQ")
PUBLIC_KEY = """\
-----BEGIN PUBLIC KEY-----
MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAqQeNFGuX2hKMFhpQSR98
lgy14prw4inNXciavSVu7r0E7Tdw34hqE6kdunky71Ht1wvjAdXbg+5uohXCufJw
g3ffm+QFz5k9zjjXRvw+qP9Ieoiv8F792CtDTFgRjXpf7VsOfO1iiQYdgD4wZKm8
yPX4btsnzxW0aRy673VH4SgjAqo5zXeUHE0ZAeXoGiIUSi7Io8FhT/XWLUUuhwyu
pCpB9PUWbyVKILn1DYoRxOrcpyKTifSGRthXpx8UF5YvQO//mXnGd8mIeXuf2s2X
B0tTuHLXZ/sRmsf7MeQRcOQepmR2WWSsMkp5v2BvO72QLTghhUTqoa1I/ucO6f0m
zQIDAQAB
-----END PUBLIC KEY-----
"""

SESSION = "0123456789abcdef" * 4
COOKIE = f"Cookie: session={SESSION}"
