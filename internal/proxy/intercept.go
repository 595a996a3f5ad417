package proxy

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// identity lets the proxy answer for the servers that have a credential. The key
// of its authority signs one certificate and is then forgotten.
type identity struct {
	authority []byte // PEM
	config    *tls.Config
}

func newIdentity(credentials []Credential) (*identity, error) {
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(0, 2, 0) // beyond the longest timeout
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kbench proxy"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, c := range credentials {
		if ip := net.ParseIP(c.Target.Host); c.TLS && ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else if c.TLS {
			leaf.DNSNames = append(leaf.DNSNames, c.Target.Host)
		}
	}
	if len(leaf.IPAddresses)+len(leaf.DNSNames) == 0 {
		return nil, nil
	}
	rootKey, rootErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, leafErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(rootErr, leafErr); err != nil {
		return nil, err
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kbench authority for one task"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		SubjectKeyId: []byte(rand.Text()[:20]), // strict clients want the leaf to name it
	}
	rootDER, rootErr := x509.CreateCertificate(rand.Reader, root, root, rootKey.Public(), rootKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, root, leafKey.Public(), rootKey)
	return &identity{
		authority: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rootDER}),
		config:    &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leafDER}, PrivateKey: leafKey}}, NextProtos: []string{"http/1.1"}},
	}, errors.Join(rootErr, leafErr)
}

// Authority returns, in PEM, the certificate that the task must trust to reach the
// servers that have a credential. It is nil if none of them uses TLS.
func (p *Proxy) Authority() []byte {
	if p.identity == nil {
		return nil
	}
	return p.identity.authority
}

// intercept ends the task's TLS here, and forwards each request in it over TLS of the proxy's own.
func (p *Proxy) intercept(w http.ResponseWriter, target Target) {
	task, err := establish(w)
	if err != nil {
		return
	}
	defer func() { _ = task.Close() }()
	ctx, done := context.WithCancel(p.ctx)
	defer done()
	server := p.newServer(func(w http.ResponseWriter, r *http.Request) { p.forward(w, r, target, "https") })
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			done()
		}
	}
	_ = server.Serve(&single{Conn: tls.Server(task, p.identity.config), done: ctx.Done()})
}

// single is a listener with one connection, which lasts until done.
type single struct {
	Conn net.Conn
	done <-chan struct{}
	once sync.Once
}

func (l *single) Accept() (conn net.Conn, err error) {
	l.once.Do(func() { conn = l.Conn })
	if conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *single) Close() error { return nil }

func (l *single) Addr() net.Addr { return l.Conn.LocalAddr() }
