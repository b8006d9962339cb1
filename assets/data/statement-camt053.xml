<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02">
  <BkToCstmrStmt>
    <GrpHdr><MsgId>STMT-2026-043</MsgId><CreDtTm>2026-03-05T06:00:00+01:00</CreDtTm></GrpHdr>
    <Stmt>
      <Id>STMT-2026-043-1</Id>
      <CreDtTm>2026-03-05T06:00:00+01:00</CreDtTm>
      <Acct><Id><IBAN>DE00123456780000004711</IBAN></Id><Ccy>EUR</Ccy></Acct>
      <Bal>
        <Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">18250.00</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Dt><Dt>2026-03-01</Dt></Dt>
      </Bal>
      <Bal>
        <Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">16172.45</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Dt><Dt>2026-03-04</Dt></Dt>
      </Bal>
      <Ntry>
        <Amt Ccy="EUR">1249.00</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-02</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>INV-26101</EndToEndId></Refs>
            <RltdPties><Dbtr><Nm>Müller &amp; Söhne KG</Nm></Dbtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">3400.00</Amt>
        <CdtDbtInd>DBIT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-02</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>RENT-0326</EndToEndId></Refs>
            <RltdPties><Cdtr><Nm>Beispiel Immobilien</Nm></Cdtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">86.35</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-03</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>INV-26094</EndToEndId></Refs>
            <RltdPties><Dbtr><Nm>Café am Markt</Nm></Dbtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">12.90</Amt>
        <CdtDbtInd>DBIT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-04</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>FEE-0226</EndToEndId></Refs>
            <RltdPties><Cdtr><Nm>Musterbank</Nm></Cdtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
    </Stmt>
    <Stmt>
      <Id>STMT-2026-043-2</Id>
      <CreDtTm>2026-03-05T06:00:00+01:00</CreDtTm>
      <Acct><Id><IBAN>DE00123456780000004712</IBAN></Id><Ccy>EUR</Ccy></Acct>
      <Bal>
        <Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">940.15</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Dt><Dt>2026-03-01</Dt></Dt>
      </Bal>
      <Bal>
        <Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp>
        <Amt Ccy="EUR">5840.56</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Dt><Dt>2026-03-04</Dt></Dt>
      </Bal>
      <Ntry>
        <Amt Ccy="EUR">5120.40</Amt>
        <CdtDbtInd>CRDT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-03</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>INV-26107</EndToEndId></Refs>
            <RltdPties><Dbtr><Nm>Probe Logistik GmbH</Nm></Dbtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">219.99</Amt>
        <CdtDbtInd>DBIT</CdtDbtInd>
        <Sts>BOOK</Sts>
        <BookgDt><Dt>2026-03-04</Dt></BookgDt>
        <BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>REF-26088</EndToEndId></Refs>
            <RltdPties><Cdtr><Nm>Café am Markt</Nm></Cdtr></RltdPties>
          </TxDtls>
        </NtryDtls>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
